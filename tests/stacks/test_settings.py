"""Capture's settings and ways in, on the real libraries."""

import pytest

pytestmark = pytest.mark.stacks


@pytest.mark.parametrize("program", ["on_google_genai.py", "on_bedrock.py"])
def test_chosen_results_and_questions(execute, program):
    ended = execute(program, "stacks", TOOLCHECK_RESULTS="get_*", TOOLCHECK_QUESTIONS="1")
    results = "SELECT DISTINCT name, result->>'$' FROM tool_calls ORDER BY name"
    assert ended.query(results) == [("book_room", None), ("get_quote", "50")]
    assert ended.query("SELECT DISTINCT text FROM user_messages") == [("Book Focus.",)]


@pytest.mark.parametrize("program", ["on_google_genai.py", "on_bedrock.py"])
def test_everything(execute, program):
    ended = execute(program, "stacks", TOOLCHECK_CAPTURE="all")
    assert ended.query("SELECT DISTINCT complete, input, output FROM runs") == [(True, "Book Focus.", "Done")]


def test_litellm_imported_by_name_before_instrument(execute):
    ended = execute("litellm_imported_first.py", "stacks")
    assert ended.query("SELECT provider FROM llm_calls ORDER BY turn") == [("openai",), ("anthropic",)]
