import json
import pickle

import anthropic
import openai
import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, messages_to_dict

from otel_toolcheck import ToolcheckError, check_tool_choice
from otel_toolcheck.sources.formats import format_of
from tests.capture.wire import BOOK, QUESTION, QUOTE
from tests.testing.support import client_options, golden, write_lines

TURNS = [[QUOTE], [BOOK], "Booked."]


def chat_history(turns=TURNS):
    client, messages = openai.OpenAI(**client_options(turns)), list(QUESTION)
    for _ in turns:
        reply = client.chat.completions.create(model="m", messages=messages).choices[0].message
        messages += [reply, *({"role": "tool", "tool_call_id": c.id, "content": "ok"} for c in reply.tool_calls or ())]
    return messages


def responses_history(turns=TURNS):
    client, items = openai.OpenAI(**client_options(turns)), list(QUESTION)
    for _ in turns:
        output = client.responses.create(model="m", input=items).output
        calls = [item for item in output if item.type == "function_call"]
        items += [*output, *({"type": "function_call_output", "call_id": c.call_id, "output": "ok"} for c in calls)]
    return items


def anthropic_history(turns=TURNS):
    client, messages = anthropic.Anthropic(**client_options(turns)), list(QUESTION)
    for _ in turns:
        content = client.messages.create(model="m", max_tokens=9, messages=messages).content
        messages.append({"role": "assistant", "content": content})
        if results := [
            {"type": "tool_result", "tool_use_id": b.id, "content": "ok"} for b in content if b.type != "text"
        ]:
            messages.append({"role": "user", "content": results})
    return messages


def as_dicts(history):
    return json.loads(json.dumps(history, default=lambda value: value.model_dump()))


every_api = pytest.mark.parametrize("history", [chat_history, responses_history, anthropic_history])


@every_api
@pytest.mark.parametrize("form", [list, as_dicts, iter])
def test_the_actual_sequence_comes_with_either_verdict(history, form):
    messages = history()
    assert check_tool_choice(form(messages), ["get_quote", "book_room"]) == (True, ["get_quote", "book_room"])
    ok, actual = result = check_tool_choice(form(messages), ["book_room"])
    assert (ok, actual, bool(result)) == (False, ["get_quote", "book_room"], False)
    assert result.message == "expected tool book_room, got get_quote (step 1)"
    assert pickle.loads(pickle.dumps(result)).message == result.message


@every_api
def test_the_expected_steps_are_those_of_a_contract(history):
    together, apart = history([[QUOTE, BOOK], "Booked."]), history()
    parallel = [{"parallel": ["book_room", "get_quote"]}]
    assert check_tool_choice(together, parallel)
    assert not check_tool_choice(apart, parallel)
    assert check_tool_choice(apart, [{"tool": "get_quote", "args": {"hours": 2.0}}, "book_*"])
    assert not check_tool_choice(apart, [{"tool": "get_quote", "args": {"hours": 3}}, "book_*"])
    assert check_tool_choice(apart, "book_room", match="in_order")
    assert check_tool_choice(apart, ["book_room"], tolerance=1)


def test_a_whole_response_stands_for_its_reply():
    chat = openai.OpenAI(**client_options([[QUOTE]])).chat.completions.create(model="m", messages=QUESTION)
    response = openai.OpenAI(**client_options([[QUOTE]])).responses.create(model="m", input="hi")
    message = anthropic.Anthropic(**client_options([[QUOTE]])).messages.create(
        model="m", max_tokens=9, messages=QUESTION
    )
    for whole in (chat, response, message, message.content, [*QUESTION, chat], [*QUESTION, response.output]):
        assert check_tool_choice(whole, ["get_quote"]) == (True, ["get_quote"])


def test_a_history_with_no_tool_gives_an_empty_sequence():
    assert check_tool_choice(chat_history(["Hello."]), []) == (True, [])
    assert check_tool_choice([], ["get_quote"]).message == "expected tool get_quote, got no call (step 1)"


@pytest.mark.parametrize("messages", [None, "Book Focus.", [{"text": "hi"}], [3]])
def test_what_is_no_history_does_not_pass_for_one_without_tools(messages):
    with pytest.raises(ToolcheckError, match="item 1 of the history is not a message"):
        check_tool_choice(messages, [])


@pytest.mark.parametrize(
    "other", [[{"type": "system"}], [{"type": "phone_call"}], [{"role": "admin"}], {"messages": []}]
)
def test_other_json_is_not_taken_for_a_history(other):
    assert format_of(other) is None


def test_langchain_messages_are_a_history():
    messages = [HumanMessage("Book it."), AIMessage("", tool_calls=[{"id": "1", "name": "book_room", "args": {}}])]
    for form in (messages, messages_to_dict(messages), dumpd(messages)):
        assert check_tool_choice(form, ["book_room"])
        assert form is messages or format_of(form).name == "message history"


def summary(cli):
    def names(steps):
        return steps and [step["name"] for step in steps]

    runs = json.loads(cli("runs", "--format", "json").stdout)
    return [(run["complete"], names(run["requested"]), names(run["executed"])) for run in runs]


def test_histories_import_as_runs_once(cli, tmp_path):
    second = [{"role": "user", "content": "And again."}, *chat_history([[BOOK], "Done."])[1:]]
    lines = write_lines(
        tmp_path / "lines.jsonl",
        as_dicts(responses_history()),
        {"messages": as_dicts(anthropic_history()), "agent": "desk"},
        as_dicts(chat_history() + second),
    )
    pretty = tmp_path / "pretty.json"
    pretty.write_text(json.dumps(as_dicts(chat_history([[QUOTE]])), indent=2), encoding="utf-16")
    assert [cli("import", path).returncode for path in (lines, pretty)] == [0, 0]
    assert ": 0 new" in cli("import", lines, pretty).stdout
    both = ["get_quote", "book_room"]
    cut_short = (False, ["get_quote"], ["get_quote"])
    assert summary(cli) == [*[(True, both, both)] * 3, (True, ["book_room"], ["book_room"]), cut_short]
    facts = "SELECT agent, input, output, earlier_turns, conversation_id IS NOT NULL FROM runs ORDER BY start_time"
    rows = [list(row.values()) for row in json.loads(cli("sql", facts, "--format", "json").stdout)]
    assert rows[1:4] == [
        ["desk", "Book Focus.", "Booked.", 0, False],
        [None, "Book Focus.", "Booked.", 0, True],
        [None, "And again.", "Done.", 1, True],
    ]


def test_goldens_import_with_the_sides_that_they_record(cli, tmp_path):
    goldens = [golden(None), golden(["erase"]), golden(calls=()), golden(version="2.0"), golden(trace=[{"type": "x"}])]
    for hour, each in enumerate(goldens):
        each["recorded_at"] = f"2026-09-01T0{hour}:00:00+00:00"
    done = cli("import", write_lines(tmp_path / "goldens.json", *goldens))
    assert done.returncode == 2
    assert "goldens.json:4: this agentsnap golden has version 2.0" in done.stderr
    assert "goldens.json:5: a field is missing or of the wrong type" in done.stderr
    assert summary(cli) == [(True, None, ["find"]), (True, ["erase"], ["find"]), (True, ["find"], None)]
    assert "request_mismatch" in cli("check").stdout
