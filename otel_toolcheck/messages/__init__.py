"""The messages of model APIs (OpenAI, Anthropic, Gemini, Bedrock) and of frameworks, read into one set of types.

Nothing here needs a span, a store or a provider's SDK.
"""
