from rooms import QUESTION, URL, book_room, done, get_quote
from strands import Agent, tool
from strands.models import BedrockModel


def ask(tools, stream=True):
    model = BedrockModel(model_id="m", endpoint_url=URL, streaming=stream)
    return Agent(model, name="desk", tools=list(map(tool, tools)), callback_handler=None)(QUESTION)


if __name__ == "__main__":
    for stream in (False, True):
        done(f"{stream=}", ask([get_quote, book_room], stream))
