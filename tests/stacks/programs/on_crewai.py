from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool
from rooms import QUESTION, URL, book_room, done, get_quote


def ask(tools, stream=True):
    model = LLM("openai/gpt-4o", base_url=URL, stream=stream)
    agent = Agent(role="desk", goal="Book rooms", backstory="", llm=model, tools=list(map(tool, tools)))
    return Crew(agents=[agent], tasks=[Task(description=QUESTION, expected_output="A word", agent=agent)]).kickoff()


if __name__ == "__main__":
    for stream in (False, True):
        done(f"{stream=}", ask([get_quote, book_room], stream))
