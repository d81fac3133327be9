"""Guard.decide on providers' histories, with no instrumentation and no store."""

import json
import subprocess
import sys
import threading

import pytest

import otel_toolcheck as toolcheck
from otel_toolcheck.guard import checks, history

VERIFIED = {"name": "v", "order": [{"tool": "refund", "after": "verify", "where": "other.result.ok == true"}]}
USER = {"role": "user", "content": "Refund DE89 please"}


def chat(*calls, answered=True):
    """One turn of (name, args, result)."""
    asked = [
        {"id": f"c{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        for n, (name, args, _) in enumerate(calls)
    ]
    results = [
        {"role": "tool", "tool_call_id": f"c{n}", "content": result if isinstance(result, str) else json.dumps(result)}
        for n, (*_, result) in enumerate(calls)
    ]
    return [{"role": "assistant", "tool_calls": asked}, *(results if answered else [])]


def responses(result):
    asked = {"type": "function_call", "call_id": "c", "name": "verify", "arguments": "{}"}
    return [USER, asked, {"type": "function_call_output", "call_id": "c", "output": json.dumps(result)}]


def anthropic(result):
    from anthropic.types import ToolUseBlock

    answer = {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": json.dumps(result)}]}
    block = ToolUseBlock(type="tool_use", id="c", name="verify", input={})
    return [USER, {"role": "assistant", "content": [block]}, {"role": "user", "content": [answer]}]


def gemini(result):
    asked = {"role": "model", "parts": [{"functionCall": {"name": "verify", "args": {}}}]}
    answer = {"role": "user", "parts": [{"functionResponse": {"name": "verify", "response": result}}]}
    return [{"role": "user", "parts": [{"text": "Refund"}]}, asked, answer]


def bedrock(result):
    asked = {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "verify", "input": {}}}]}
    answer = {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"json": result}]}}]}
    return [{"role": "user", "content": [{"text": "Refund"}]}, asked, answer]


@pytest.mark.parametrize(
    "shape", [lambda result: [USER, *chat(("verify", {}, result))], responses, anthropic, gemini, bedrock]
)
def test_each_provider_s_history_is_read(shape):
    guard = toolcheck.Guard(VERIFIED)
    assert guard.decide("refund", {}, messages=shape({"ok": True})) == ("allow", "", ())
    refused = guard.decide("refund", {}, messages=shape({"ok": False}))
    assert (refused.action, [(f.contract, f.rule, f.verdict) for f in refused.findings]) == (
        "block",
        [("v", "order", "fail")],
    )
    assert refused.message.startswith("Error: refused by policy: refund was not run. refund: it needs an earlier")


OK = ("verify", {}, {"ok": True})
REFUND = ("refund", {"amount": 300, "to": "DE89"}, "done")
REFUSED = "Error: refused by policy: no"
NEXT_RUN = [{"role": "assistant", "content": "Done."}, USER]
NEVER = {"order": [{"tool": "refund", "never_after": "flag"}]}
SUM = {"limits": [{"tool": "refund", "sum": "args.amount", "max": 500, "if": "not failed"}]}


@pytest.mark.parametrize(
    ("rule", "earlier", "action"),
    [
        (VERIFIED, chat(("verify", {}, "Error: timeout")), "block"),
        (VERIFIED, chat(OK, answered=False), "block"),
        (VERIFIED, [*chat(OK), *NEXT_RUN], "block"),
        (VERIFIED | {"scope": "conversation"}, [*chat(OK), *NEXT_RUN], "allow"),
        (VERIFIED | {"enforce": "ask"}, [], "ask"),
        (VERIFIED | {"severity": "warning"}, [], "allow"),
        ({"order": [{"tool": "refund", "after": "verify"}]}, chat(("verify", {}, REFUSED)), "block"),
        (NEVER, chat(("flag", {}, REFUSED)), "block"),
        (NEVER, chat(OK), "allow"),
        (SUM, chat(REFUND), "block"),
        (SUM, chat((*REFUND[:2], "Error: declined")), "allow"),
        ({"max_calls": {"ref*": 1}}, chat(REFUND), "block"),
        ({"max_calls": {"ref*": 1}}, chat((*REFUND[:2], REFUSED)), "allow"),
        ({"max_tool_calls": 0}, [], "block"),
        ({"forbidden": ["drop"]}, chat(("drop", {}, "")), "allow"),
        ({"allowed": []}, [], "block"),
        ({"sequence": ["verify", "refund"]}, [], "block"),
        ({"sequence": ["verify", "refund", "mail"]}, chat(OK), "allow"),
        ({"args": {"refund": {"properties": {"amount": {"maximum": 100}}}}}, [], "block"),
        ({"provenance": [{"tool": "refund", "arg": "to", "from": ["user"]}]}, [], "allow"),
        ({"provenance": [{"tool": "refund", "arg": "to", "from": ["verify"]}]}, chat(OK), "block"),
        ({"conditions": [{"tool": "refund", "must": "matches(user_message, 'please')"}]}, [], "allow"),
        ({"conditions": [{"tool": "refund", "must": "result.ok"}]}, [], "allow"),
        ({"forbidden": ["refund"], "when": {"service": "shop"}}, [], "block"),
        ({"forbidden": ["refund"], "when": {"input": "^Cancel"}}, [], "allow"),
    ],
)
def test_each_rule(rule, earlier, action, caplog):
    assert toolcheck.Guard({"name": "c"} | rule).decide(*REFUND[:2], messages=[USER, *earlier]).action == action
    assert "the guard failed" not in caplog.text


@pytest.mark.parametrize(
    "said",
    [
        "Tool execution was not approved.",
        "The tool call was denied.",
        "Tool not executed - a final result was already processed.",
        "User rejected the tool call for `verify` with id c",
    ],
)
def test_a_call_that_a_framework_declined_satisfies_no_after(said):
    def action(rule, tool, content):
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c0", "content": content}]}
        messages = [USER, *chat(OK, answered=False), result, *NEXT_RUN]
        return toolcheck.Guard({"name": "c", "scope": "conversation"} | rule).decide(tool, messages=messages).action

    after = {"order": [{"tool": "refund", "after": "verify"}]}
    assert action(after, "refund", f"The log says: {said}") == "allow"
    for content in (said, [{"type": "text", "text": said}], {"return_value": said}):
        assert action(after, "refund", content) == "block"
        assert action({"max_calls": {"verify": 1}}, "verify", content) == "allow"
        assert action({"order": [{"tool": "refund", "never_after": "verify"}]}, "refund", content) == "block"


def test_earlier_requests_of_the_same_reply_count_against_a_call_and_never_for_it():
    both = [USER, *chat(OK, REFUND, REFUND, answered=False)]
    decide = toolcheck.Guard({"name": "c"} | SUM).decide
    assert [decide(*REFUND[:2], messages=both, call_id=call).action for call in ("c1", "c2")] == ["allow", "block"]
    with_result = [USER, *chat(OK, REFUND)[:2]]
    assert toolcheck.Guard(VERIFIED).decide("refund", messages=with_result, call_id="c1").action == "block"


def test_what_is_not_known_follows_on_unknown_and_is_never_silent(caplog):
    assert toolcheck.Guard(VERIFIED).decide("refund").findings[0].verdict == "unknown"
    actions = [toolcheck.Guard(VERIFIED, on_unknown=a).decide("refund").action for a in ("block", "ask", "allow")]
    assert actions == ["block", "ask", "allow"]
    assert "the guard let a call through (v, unknown)" in caplog.text
    assert toolcheck.Guard(VERIFIED).decide("refund", messages=[42]).action == "block"
    assert "the guard failed on a call of refund" in caplog.text


def test_observing_allows_and_reports(caplog):
    decision = toolcheck.Guard(VERIFIED | {"required": ["mail"]}, mode="observe").decide("refund", messages=[USER])
    assert (decision.action, len(decision.findings)) == ("allow", 1)
    assert "only `check` judges them: required in v" in caplog.text
    assert "the guard let a call through (v, fail)" in caplog.text


def test_parallel_calls_cannot_share_the_last_place_under_a_limit(caplog):
    limit = {"tool": "refund", "max": 3, "per": "attributes['user.id']", "within": "1d"}
    guard, actions = toolcheck.Guard({"name": "daily", "limits": [limit]}), []

    def refund(user):
        actions.append((user, guard.decide("refund", attributes={"user.id": user}).action))

    threads = [threading.Thread(target=refund, args=[user]) for user in "ab" * 20]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(user for user, action in actions if action == "allow") == list("aaabbb")
    assert "this process only" in caplog.text


def test_a_history_past_its_bound_is_unknown_and_not_empty(monkeypatch):
    monkeypatch.setattr(history, "MOST_CALLS", 2)
    earlier = [USER, *chat(("flag", {}, ""), OK, OK)]
    (finding,) = toolcheck.Guard({"name": "c"} | NEVER).decide("refund", messages=earlier).findings
    assert (finding.verdict, checks._PARTIAL in finding.cause) == ("unknown", True)


def test_it_loads_no_duckdb():
    program = f"import sys, otel_toolcheck as t; t.Guard({VERIFIED}).decide('a'); assert 'duckdb' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
