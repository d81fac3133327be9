import asyncio

from google.adk.agents import Agent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.models import Gemini
from google.adk.runners import InMemoryRunner
from rooms import QUESTION, URL, book_room, done, get_quote


def report(tool, args, tool_context, error):
    return {"error": str(error)}


def ask(tools, stream=True):
    model = Gemini(model="gemini-2.5-flash", base_url=URL)
    agent = Agent(name="desk", model=model, tools=tools, on_tool_error_callback=report)
    config = RunConfig(streaming_mode=StreamingMode.SSE if stream else StreamingMode.NONE)
    return asyncio.run(InMemoryRunner(agent).run_debug(QUESTION, run_config=config, quiet=True))[-1].content


if __name__ == "__main__":
    for stream in (False, True):
        done(f"{stream=}", ask([get_quote, book_room], stream))
