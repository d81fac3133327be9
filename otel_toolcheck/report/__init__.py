"""Renderers: results as terminal text, JSON, Markdown, JUnit XML and Slack messages. They query nothing."""
