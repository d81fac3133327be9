"""The table and the recipe of docs/capture-coverage.md, on the real libraries."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.stacks

PAGE = (Path(__file__).parents[2] / "docs" / "capture-coverage.md").read_text(encoding="utf-8")
ROWS = {row[0]: row[1:] for row in re.findall(r"^\| (.+) \| (yes|no) \| (\w+) \| (yes|no) \| (yes|no) \|$", PAGE, re.M)}
RECIPE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[0]
TRACING = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
trace.set_tracer_provider(TracerProvider())
"""
# The program, its environment, and the providers that it calls.
STACKS = {
    "openai": ("on_openai", None, ["openai"]),
    "anthropic": ("on_anthropic", None, ["anthropic"]),
    "google-genai": ("on_google_genai", "stacks", ["gcp.gemini", "gcp.vertex_ai"]),
    "Bedrock": ("on_bedrock", "stacks", ["aws.bedrock"]),
    "LiteLLM": ("on_litellm", "stacks", ["anthropic", "aws.bedrock", "gcp.gemini", "openai"]),
    "MCP": ("on_mcp", None, ["openai"]),
    "OpenAI Agents": ("on_openai_agents", None, ["openai"]),
    "LangGraph": ("on_langgraph", None, ["openai"]),
    "pydantic-ai": ("on_pydantic_ai", "stacks", ["gcp.gemini"]),
    "ADK": ("on_adk", "stacks", ["gcp.gemini"]),
    "Strands": ("on_strands", "stacks", ["aws.bedrock"]),
    "CrewAI": ("on_crewai", "crewai", ["openai"]),
    "LlamaIndex": ("on_llamaindex", "stacks", ["openai"]),
}
BOTH = ["get_quote", "book_room"]
RUNS = "SELECT complete, llm_calls, requested, executed, input_tokens, output_tokens FROM runs"
# One row for each different way that a run was recorded, in the table's words.
CELLS = """
SELECT DISTINCT
    CASE WHEN any_value(runs.agent) = 'desk' THEN 'yes' ELSE 'no' END,
    CASE WHEN bool_and(inferred) THEN 'inferred' WHEN NOT bool_or(inferred) THEN 'traced' END,
    CASE WHEN list(args->>'room') = ['Focus', 'Focus'] THEN 'yes' ELSE 'no' END,
    CASE WHEN list(name) FILTER (error) = ['book_room'] THEN 'yes' ELSE 'no' END
FROM runs JOIN tool_calls USING (run_id) GROUP BY run_id
"""


def assert_whole_runs(ended):
    runs = len(re.findall(r"^ran ", ended.stdout, re.M))
    assert runs
    assert ended.model_calls == 3 * runs
    assert ended.query(RUNS) == [(True, 3, BOTH, BOTH, 90, 21)] * runs
    assert ended.stderr.splitlines()[-1].removesuffix("s") == f"toolcheck: recorded {runs} run"


def test_every_library_is_in_the_table():
    assert {row.partition(",")[0] for row in ROWS} == {*STACKS, "Claude Agent SDK"}


@pytest.mark.parametrize("row", [row for row in ROWS if row != "Claude Agent SDK"])
def test_a_row_of_the_table(execute, row):
    library, _, with_tracing = row.partition(",")
    program, environment, providers = STACKS[library]
    if with_tracing:
        ended = execute("recipe.py", environment, program, TRACING + "answer = ask([get_quote, book_room])")
    else:
        ended = execute(f"{program}.py", environment)
    assert_whole_runs(ended)
    assert ended.query(CELLS) == [ROWS[row]]
    assert ended.query("SELECT list(DISTINCT provider ORDER BY provider) FROM llm_calls") == [(providers,)]


@pytest.mark.parametrize("library", ["ADK", "Strands", "CrewAI", "LlamaIndex"])
def test_the_recipe(execute, library):
    program, environment, _ = STACKS[library]
    ended = execute("recipe.py", environment, program, TRACING + RECIPE)
    assert_whole_runs(ended)
    assert ended.query(CELLS) == [("yes", "traced", "yes", "yes")]


def test_the_claude_agent_sdk_is_named_as_not_covered(execute):
    ended = execute("on_claude_agent_sdk.py", "stacks")
    assert ended.model_calls == 3
    assert ROWS["Claude Agent SDK"] == ("no", "none", "no", "no")
    assert f"```text\n{ended.stderr.splitlines()[-1]}\n```" in PAGE


def test_the_recipe_gives_the_claude_agent_sdks_own_tools_only(execute):
    ended = execute("recipe.py", "stacks", "on_claude_agent_sdk", RECIPE)
    assert ended.query(RUNS) == [(True, 0, None, BOTH, None, None)]
    assert ended.query(CELLS) == [("yes", "traced", "yes", "yes")]
