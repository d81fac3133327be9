import re
from pathlib import Path

import openai

import otel_toolcheck as toolcheck
from otel_toolcheck.store.access import reading
from tests.capture import wire


def test_the_examples_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "capture.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOOLCHECK_LAND", "0")

    def answer(question):
        wire.loop(wire.client(openai.OpenAI, [wire.QUOTE], "Done"), question, example)
        return "It is $50."

    example = {"question": "Price Focus.", "answer": answer, "book_room": wire.book_room}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, example)
    with toolcheck.run("masked"):
        example["TOOLS"]["get_quote"]("Focus", 2)
    toolcheck.flush()
    with reading("traces.duckdb") as connection:
        sql = "SELECT runs.agent, output, args->>'room' FROM runs JOIN tool_calls USING (run_id) ORDER BY 1"
        assert connection.execute(sql).fetchall() == [("desk", "It is $50.", "Focus"), ("masked", None, "[masked]")]
