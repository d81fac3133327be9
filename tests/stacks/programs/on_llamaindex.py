import asyncio

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI
from rooms import QUESTION, URL, book_room, done, get_quote


def ask(tools, stream=True):
    async def run():
        model = OpenAI("gpt-4o", api_base=URL)
        return await FunctionAgent(name="desk", llm=model, tools=tools, streaming=stream).run(QUESTION)

    return asyncio.run(run())


if __name__ == "__main__":
    for stream in (False, True):
        done(f"{stream=}", ask([get_quote, book_room], stream))
