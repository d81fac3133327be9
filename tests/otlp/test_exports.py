"""Other products' exports. Each fixture is the same run: the model asks for `lookup`, which runs, and then answers."""

import base64
import csv
import io
import json
import uuid
from pathlib import Path

import duckdb
import pytest

from otel_toolcheck import names
from otel_toolcheck.dialects.reader import Reader
from otel_toolcheck.otlp.records import Event, Span
from otel_toolcheck.store.access import in_memory
from otel_toolcheck.store.run_ids import find_run
from otel_toolcheck.times import from_ns
from tests.model.scenes import read_runs
from tests.otlp.samples import as_json, read
from tests.traces import MS, START_NS, Call, agent_run

TRACE, SPAN, PARENT = "0a" * 16, "fb" * 8, "0c" * 8
ARGS = {"order": 7}
CALL = {"id": "c1", "type": "function", "function": {"name": "lookup", "arguments": json.dumps(ARGS)}}
QUESTION = {"role": "user", "content": "Where is it?"}
ASKING = {"role": "assistant", "content": None, "tool_calls": [CALL]}
RESULT = {"role": "tool", "content": "shipped", "tool_call_id": "c1"}
ANSWER = {"role": "assistant", "content": "On its way."}
TOOL_MESSAGE = {"type": "tool", "name": "lookup", "content": "shipped", "tool_call_id": "c1"}


def jsonl(records):
    return b"\n".join(map(as_json, records))


def at(milliseconds):
    return from_ns(START_NS + milliseconds * MS).isoformat()


def as_csv(records, **options):
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: None for record in records for key in record}), **options)
    writer.writeheader()
    writer.writerows({k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in r.items()} for r in records)
    return text.getvalue()


def steps(first, tool, second):
    """The root and its three children, as (number, start, end, fields)."""
    return [(1, 0, 50, {}), (2, 1, 10, first), (3, 11, 20, tool), (4, 21, 30, second)]


MEANT = Span(TRACE, SPAN, PARENT, "step", start_ns=START_NS, end_ns=START_NS + 5 * MS, attributes={"a.b": 1})
PLAIN = {
    "trace_id": TRACE,
    "span_id": SPAN,
    "parent_span_id": PARENT,
    "name": "step",
    "start_time": START_NS,
    "end_time": START_NS + 5 * MS,
    "attributes": {"a.b": 1},
}


def without(*keys):
    return {key: value for key, value in PLAIN.items() if key not in keys}


@pytest.mark.parametrize(
    "document",
    [
        PLAIN | {"trace_id": f"0x{TRACE[1:]}", "span_id": SPAN.upper(), "parent_span_id": int(PARENT, 16)},
        PLAIN | {"trace_id": int(TRACE, 16), "span_id": int(SPAN, 16) - 2**64},
        PLAIN | {"span_id": base64.b64encode(bytes.fromhex(SPAN)).decode()},
        PLAIN | {"start_time": START_NS // 10**9, "end_time": START_NS / 10**9 + 0.005},
        PLAIN | {"start_time": str(START_NS // MS), "end_time": [START_NS // 10**9, 5 * MS]},
        PLAIN | {"start_time": "2026-09-01T02:00:00+02:00", "end_time": "2026-09-01 00:00:00.005000000"},
        without("start_time", "end_time") | {"timestamp": START_NS // 1000, "duration": 5000},
        without("end_time") | {"start_time": at(0), "duration": "PT0.005S"},
        PLAIN | {"attributes": [{"key": "a.b", "value": {"intValue": "1"}}]},
        PLAIN | {"attributes": [{"Key": "a.b", "Value": {"Type": "INT64", "Value": 1}}]},
        PLAIN | {"attributes": [["a.b", 1]]},
        PLAIN | {"attributes": '{"a": {"b": 1}}'},
        without("trace_id", "span_id", "parent_span_id")
        | {"context": {"traceId": TRACE, "spanId": SPAN}, "parent": {"span_id": PARENT}},
        {"spans": [PLAIN]},
        {"sessions": [{"traces": [{"trace_id": TRACE, "spans": [without("trace_id")]}, {"spans": []}]}]},
        {"meta": [{"name": "TraceId"}], "data": [PLAIN], "rows": 1},
        {"events": [{"timestamp": 1, "message": json.dumps(PLAIN)}]},
        {"results": [[{"field": "@message", "value": json.dumps(PLAIN)}, {"field": "@ptr", "value": "x"}]]},
    ],
)
def test_every_spelling_and_wrapping_gives_the_same_span(document):
    assert read(as_json(document)) == ([MEANT], [], [])


@pytest.mark.parametrize(("encoding", "delimiter"), [("utf-8", ","), ("utf-8-sig", ";"), ("utf-16", "\t")])
def test_csv(encoding, delimiter):
    data = as_csv([PLAIN], delimiter=delimiter) + f"\r\nshort{delimiter}row\r\n"
    assert read(data.encode(encoding)) == ([MEANT], [], ["f:4: the row has 2 cells, and the header 7"])


def test_csv_with_a_space_after_each_comma():
    (span,) = read(f"trace_id, span_id, name, start_time, duration\n{TRACE}, {SPAN}, step, 1, 1".encode())[0]
    assert span.name == "step"


def test_a_clickhouse_row():
    row = {
        "Timestamp": "2026-09-01 00:00:00.000000001",
        "TraceId": TRACE,
        "SpanId": SPAN,
        "ParentSpanId": "",
        "SpanName": "step",
        "SpanKind": "Client",
        "ServiceName": "shop",
        "ScopeName": "lib",
        "SpanAttributes": "{'a.b':'it\\'s'}",
        "Duration": "5",
        "StatusCode": "STATUS_CODE_ERROR",
        "StatusMessage": "boom",
        "Events.Timestamp": ["2026-09-01 00:00:00"],
        "Events.Name": ["exception"],
        "Events.Attributes": [{"exception.type": "Oops"}],
    }
    events = [Event("exception", START_NS, {"exception.type": "Oops"})]
    meant = Span(TRACE, SPAN, None, "step", 3, START_NS + 1, START_NS + 6, 2, "boom", {"a.b": "it's"}, events)
    meant.resource, meant.scope_name = {"service.name": "shop"}, "lib"
    assert read(as_json([row])) == ([meant], [], [])


def test_other_ids_map_stably_and_apart_and_nested_spans_get_their_parent():
    child = without("trace_id", "parent_span_id") | {"span_id": "tool-call-2"}
    data = as_json(PLAIN | {"trace_id": "run one", "span_id": "tool-call-1", "child_spans": [child]})
    first, second = read(data)[0]
    assert (first.trace_id, first.span_id) == ("c8f953d3ef0f92a7a161aee64b28f746", "0d6334784143c1b3")
    assert (second.trace_id, second.parent_span_id) == (first.trace_id, first.span_id)
    assert second.span_id != first.span_id
    assert second.attributes == {names.ORIGINAL_TRACE_ID: "run one", names.ORIGINAL_SPAN_ID: "tool-call-2", "a.b": 1}


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        (PLAIN | {"span_id": 1.8e30}, "neither text nor a whole number"),
        (PLAIN | {"start_time": "01/02/2026"}, "the time '01/02/2026' is not ISO 8601"),
        (PLAIN | {"start_time": "46266.5"}, "a spreadsheet's day number"),
        (PLAIN | {"attributes": '{"cut": '}, "neither a map nor a list"),
        (without("span_id"), "found the fields trace_id, parent_span_id, name"),
    ],
)
def test_a_bad_span_in_a_wrapper_costs_only_itself(bad, problem):
    spans, _, (said,) = read(as_json({"spans": [bad, PLAIN]}))
    assert spans == [MEANT]
    assert problem in said


def test_a_full_span_has_lost_attributes_unless_it_says_otherwise():
    full = PLAIN | {"attributes": {f"a.{number}": 1 for number in range(128)}}
    spans = read(jsonl([full, full | {"droppedAttributesCount": 0}]))[0]
    assert [span.dropped_attributes for span in spans] == [1, 0]


@pytest.mark.parametrize(
    ("data", "seen"),
    [
        (jsonl([{"id": 1, "trace_id": TRACE, "name": "score", "timestamp": at(0)}] * 50), "fields id, trace_id, name"),
        (b"day,total\n1,2\n", "it begins 'day,total'"),
        (b"\x89PNG\0\0\0\0\1\2", "binary data"),
    ],
    ids=["scores", "csv", "binary"],
)
def test_a_file_in_no_known_format_gets_one_message(data, seen):
    spans, _, (problem,) = read(data)
    assert not spans
    assert seen in problem


def observations(trace, first, tool, second, root=True):
    common = {"traceId": trace, "projectId": "p", "level": "DEFAULT", "type": "GENERATION", "name": "step"}
    return [
        common
        | {"id": f"o{number}", "startTime": at(start), "endTime": at(end)}
        | ({"parentObservationId": "o1" if root else None} | fields if fields else {"type": "SPAN"})
        for number, start, end, fields in steps(first, tool, second)[not root :]
    ]


def langfuse(trace, **options):
    return observations(
        trace,
        {"input": [QUESTION], "output": ASKING, "usageDetails": {"input": 4, "input_cached_tokens": 6, "output": 2}},
        {"type": "TOOL", "name": "lookup", "input": {"args": [], "kwargs": ARGS}, "output": "shipped"},
        {"input": json.dumps({"messages": [QUESTION, ASKING, RESULT]}), "output": json.dumps(ANSWER)},
        **options,
    )


def langfuse_blob(trace):
    snake = {"traceId": "trace_id", "startTime": "start_time", "parentObservationId": "parent_observation_id"}
    return [{snake.get(key, key): value for key, value in found.items()} for found in langfuse(trace)]


def langfuse_langchain(trace):
    offered = {"role": "tool", "content": {"type": "function", "function": {"name": "lookup"}}}
    asking = {"role": "assistant", "content": "", "additional_kwargs": {"tool_calls": [CALL]}}
    return observations(
        trace,
        {"input": [QUESTION, offered], "output": asking},
        {"type": "SPAN", "name": "lookup", "input": str(ARGS), "output": json.dumps(TOOL_MESSAGE)},
        {"input": [QUESTION, asking, RESULT, offered], "output": ANSWER},
    )


def langfuse_vercel(trace):
    """The original attributes say what each span is, but Langfuse has moved their content."""

    def kept(operation, **more):
        return {"metadata": json.dumps({"attributes": {"ai.operationId": operation, **more}, "scope": {"name": "ai"}})}

    calls = [{"toolCallId": "c1", "toolName": "lookup", "input": json.dumps(ARGS)}]
    return observations(
        trace,
        kept("ai.generateText.doGenerate") | {"input": [QUESTION], "output": json.dumps(calls)},
        kept("ai.toolCall", **{"ai.toolCall.name": "lookup"}) | {"type": "SPAN", "input": ARGS, "output": "shipped"},
        kept("ai.generateText.doGenerate") | {"input": [QUESTION, ASKING, RESULT], "output": "On its way."},
    )


def langsmith(number):
    def run_id(step):
        return str(uuid.UUID(int=(number << 100) + step))

    def model_call(messages, reply):
        return {
            "run_type": "llm",
            "inputs": {"messages": [messages]},
            "outputs": {"generations": [[{"message": reply}]]},
        }

    tool = {"run_type": "tool", "name": "lookup", "inputs": {"input": str(ARGS)}, "outputs": {"output": TOOL_MESSAGE}}
    return [
        {"id": run_id(step), "name": "LangGraph", "run_type": "chain", "start_time": at(start), "end_time": at(end)}
        | (fields and fields | {"parent_run_id": run_id(1)})
        for step, start, end, fields in steps(
            model_call([QUESTION], ASKING), tool, model_call([QUESTION, ASKING, RESULT], ANSWER)
        )
    ]


def posts_and_patches(runs):
    late = ("end_time", "outputs")
    posts = [{key: value for key, value in run.items() if key not in late} for run in runs]
    return posts + [{"operation": "patch", "id": run["id"]} | {key: run.get(key) for key in late} for run in runs]


def mlflow(trace):
    def encoded(number, size):
        return base64.b64encode(number.to_bytes(size)).decode()

    def model_call(messages, reply):
        return {"Type": "CHAT_MODEL", "Inputs": {"messages": messages}, "Outputs": {"choices": [{"message": reply}]}}

    tool = {"Type": "TOOL", "Inputs": ARGS, "Outputs": "shipped"}
    spans = [
        {
            "trace_id": encoded(trace, 16),
            "span_id": encoded(number, 8),
            "parent_span_id": encoded(1, 8) if fields else None,
            "name": "lookup" if fields is tool else "step",
            "start_time_unix_nano": START_NS + start * MS,
            "end_time_unix_nano": START_NS + end * MS,
            "attributes": {
                f"mlflow.span{key}": json.dumps(value) for key, value in (fields or {"Type": "AGENT"}).items()
            },
        }
        for number, start, end, fields in steps(
            model_call([QUESTION], ASKING), tool, model_call([QUESTION, ASKING, RESULT], ANSWER)
        )
    ]
    return {"info": {"trace_id": "tr-1", "trace_metadata": {"mlflow.trace.session": "s1"}}, "data": {"spans": spans}}


def dump(trace, first, tool, second, root):
    return [
        {"trace_id": trace, "span_id": number, "parent_id": 1 if fields else None, "name": "step"}
        | {"start_time": at(start), "end_time": at(end)}
        | (fields or root)
        for number, start, end, fields in steps(first, tool, second)
    ]


def phoenix_frame(trace):
    def model_call(messages, reply):
        calls = [
            {"tool_call.id": "c1", "tool_call.function.name": "lookup", "tool_call.function.arguments": '{"order":7}'}
        ]
        asked = [{"message.role": "assistant", **({"message.tool_calls": calls} if reply is ASKING else {})}]
        return {
            "span_kind": "LLM",
            "attributes.input.value": json.dumps(messages),
            "attributes.llm.output_messages": asked,
        }

    tool = {"span_kind": "TOOL", "attributes.tool.name": "lookup", "attributes.input.value": json.dumps(ARGS)}
    tool["attributes.output.value"] = "shipped"
    rows = dump(
        trace,
        model_call([QUESTION], ASKING),
        tool,
        model_call([QUESTION, ASKING, RESULT], ANSWER),
        {"span_kind": "AGENT"},
    )
    renamed = {"trace_id": "context.trace_id", "span_id": "context.span_id"}
    return [{renamed.get(key, key): value for key, value in row.items()} for row in rows]


def phoenix_reply():
    """Spans in the conventions, to which Phoenix has added a translation that lacks the tool's arguments."""
    records = []
    for span in agent_run(Call("lookup", ARGS, "shipped"), question=QUESTION["content"]):
        is_tool = "gen_ai.tool.name" in span.attributes
        added = {"tool.name": "lookup", "output.value": "shipped"} if is_tool else {"output.value": '{"id": "r"}'}
        records.append(
            {"id": "U3Bhbjox", "name": span.name, "context": {"trace_id": span.trace_id, "span_id": span.span_id}}
            | {"span_kind": "TOOL" if is_tool else "LLM" if span.parent_span_id else "AGENT"}
            | {"parent_id": span.parent_span_id, "start_time": span.start_ns, "end_time": span.end_ns}
            | {"attributes": span.attributes | added}
        )
    return {"data": records, "next_cursor": None}


def any_agent(trace):
    def said(operation, **more):
        named = {f"gen_ai.{key.replace('_', '.')}": value for key, value in more.items()}
        return {"attributes": {"gen_ai.operation.name": operation, "gen_ai.output.type": "json", **named}}

    asking = json.dumps([{"tool.name": "lookup", "tool.args": json.dumps(ARGS)}])
    return dump(
        trace,
        said("call_llm", input_messages=json.dumps([QUESTION]), output=asking),
        said("execute_tool", tool_name="lookup", tool_args=json.dumps(ARGS), output="shipped"),
        said("call_llm", output="On its way."),
        said("invoke_agent"),
    )


def cloudwatch(trace):
    """Strands' spans, and the log records to which AWS's distribution has moved their content."""

    def operation(name, **more):
        return {"attributes": {"gen_ai.operation.name": name, **more}}

    def moved(number, role, given, returned):
        body = {
            "input": {"messages": [{"role": role, "content": given}]},
            "output": {"messages": [{"role": "assistant", "content": {"message": json.dumps([returned])}}]},
        }
        return {"traceId": trace, "spanId": number, "timeUnixNano": START_NS, "body": body}

    question = {"content": json.dumps([{"text": QUESTION["content"]}])}
    tool = operation("execute_tool", **{"gen_ai.tool.name": "lookup"})
    return [
        *dump(trace, operation("chat"), tool, operation("chat"), operation("invoke_agent")),
        moved(2, "user", question, {"toolUse": {"toolUseId": "c1", "name": "lookup", "input": ARGS}}),
        moved(3, "tool", {"content": json.dumps(ARGS), "id": "c1"}, {"text": "shipped"}),
        moved(4, "user", question, {"text": "On its way."}),
    ]


def as_parquet(records, folder):
    texts = [
        {key: value if isinstance(value, str | None) else json.dumps(value) for key, value in r.items()}
        for r in records
    ]
    (folder / "rows.json").write_bytes(jsonl(texts))
    with duckdb.connect() as connection:
        connection.execute(f"COPY (FROM read_json('{folder}/rows.json')) TO '{folder}/rows.parquet'")
    return Path(folder, "rows.parquet").read_bytes()


def test_each_products_export_gives_the_run(tmp_path):
    root, *children = langsmith(3)
    files = {
        "Langfuse download": as_json({"trace": {"id": "t1", "sessionId": "s1"}, "observations": langfuse("t1")}),
        "Langfuse trace, no root": as_json({"id": "t2", "userId": "u1", "observations": langfuse("t2", root=False)}),
        "Langfuse API": as_json({"data": langfuse_langchain("t3"), "meta": {}}),
        "Langfuse originals": jsonl(langfuse_vercel("t4")),
        "Langfuse CSV": as_csv(langfuse_blob("t5")).encode(),
        "Langfuse Parquet": as_parquet(langfuse_blob("t6"), tmp_path),
        "LangSmith API": as_json({"runs": [run | {"trace_id": langsmith(1)[0]["id"]} for run in langsmith(1)]}),
        "LangSmith patches": jsonl(posts_and_patches(langsmith(2)[::-1])),
        "LangSmith tree": as_json(root | {"child_runs": [child | {"parent_run_id": None} for child in children]}),
        "MLflow": as_json(mlflow(1 << 90)),
        "Phoenix frame": jsonl(phoenix_frame("p1")),
        "Phoenix CSV": as_csv(phoenix_frame("p2")).encode(),
        "Phoenix API": as_json(phoenix_reply()),
        "any-agent": as_json({"spans": any_agent(2**100), "final_output": "On its way."}),
        "CloudWatch": as_json(cloudwatch("cw")),
    }
    found = {name: read(data) for name, data in files.items()}
    assert {name: problems for name, (_, _, problems) in found.items() if problems} == {}
    spans, logs = ([record for parts in found.values() for record in parts[side]] for side in (0, 1))
    with in_memory(spans, logs) as connection:
        by_trace = read_runs(connection)
        runs = {name: by_trace[parts[0][0].trace_id] for name, parts in found.items()}
        assert find_run(connection, root["id"]) == runs["LangSmith tree"][0]["run_id"]
        assert find_run(connection, "t2") == runs["Langfuse trace, no root"][0]["run_id"]
    columns = ("complete", "llm_calls", "input", "requested", "requests.args", "executed", "calls.args", "calls.result")
    meant = [True, 2, "Where is it?", ["lookup"], [ARGS], ["lookup"], [ARGS], ["shipped"]]
    for name, (run,) in runs.items():
        assert [run[column] for column in columns] == meant, name
        assert (run["requests_recorded"], run["calls_recorded"]) == ("whole", "whole"), name
    assert runs["MLflow"][0]["conversation_id"] == runs["Langfuse download"][0]["conversation_id"] == "s1"
    assert runs["Langfuse trace, no root"][0]["attributes"]["user.id"] == "u1"
    assert runs["Langfuse download"][0]["turns.input_tokens"][0] == 10


def test_a_langsmith_run_with_no_end_is_left_for_a_later_export():
    runs = langsmith(1)
    spans, _, (problem,) = read(jsonl([runs[0] | {"end_time": None}, *runs[1:]]))
    assert len(spans) == 3
    assert f"the run {runs[0]['id']!r} has no end" in problem


def test_langsmiths_hidden_content_is_not_empty_arguments():
    hidden, _, _ = read(jsonl([run | {"inputs": {}, "outputs": {}} for run in langsmith(1)]))
    empty, _, _ = read(jsonl([run | {"inputs": {}} for run in langsmith(1)]))
    assert [facts.args for facts in Reader().read_all(hidden + empty) if facts.kind == "tool"] == [None, "{}"]


def test_a_first_verdict_takes_one_command(cli, db, tmp_path):
    (tmp_path / "export.json").write_bytes(as_json(langfuse("t1")))
    (tmp_path / "c.yaml").write_text("contracts: [{name: c, forbidden: [lookup]}]")
    result = cli("check", tmp_path / "c.yaml", "--spans", tmp_path / "export.json")
    assert (result.returncode, db.exists()) == (1, False)
