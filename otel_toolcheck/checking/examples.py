"""Running contracts' `examples`: each becomes the spans of one run, which the SQL judges like any other."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from otel_toolcheck import names
from otel_toolcheck.checking.judging import judge
from otel_toolcheck.messages.values import canonical
from otel_toolcheck.otlp.records import Attributes, Span
from otel_toolcheck.rules.examples import Example, ExampleCall, ExampleStep
from otel_toolcheck.rules.language import Contract, ContractSet, When
from otel_toolcheck.rules.loading import Part
from otel_toolcheck.sources.transcripts import content_id, run_spans
from otel_toolcheck.store.access import in_memory

# The rules that read what an example cannot state. Examples are judged without them.
_UNTESTED = ("bindings", "output", "max_tokens", "max_cost_usd", "max_seconds")


def failures(parts: list[Part]) -> Iterator[str]:
    """A message, with its file and line, for each example that does not get its verdict."""
    placed = [
        (document, index, contract)
        for document, part in parts
        for index, contract in enumerate(part.contracts)
        if contract.examples
    ]
    if not placed:
        return
    findings = _findings([contract for *_, contract in placed])
    for document, index, contract in placed:
        for number, example in enumerate(contract.examples):
            if reason := _mismatch(contract, example, findings[_service(contract, number)]):
                yield document.problem(("contracts", index, "examples", number), reason)


def _service(contract: Contract, number: int) -> str:
    """Each example is a service of its own, so that a limit across runs counts it alone."""
    return f"{number} {contract.name}"


def _findings(contracts: list[Contract]) -> dict[str, dict[str, str]]:
    """For each example's service, the first message of each verdict that it got."""
    spans, judged = [], []
    for contract in contracts:
        services = [_service(contract, number) for number in range(len(contract.examples))]
        for service, example in zip(services, contract.examples, strict=True):
            spans += _spans(service, contract.when, example)
        without = {key: Contract.model_fields[key].default for key in _UNTESTED}
        judged.append(contract.model_copy(update=without | {"when": When(service=services)}))
    found: dict[str, dict[str, str]] = defaultdict(dict)
    with in_memory(spans) as connection:
        judge(connection, ContractSet(contracts=judged), health=False, ended=True)
        rows = connection.execute("SELECT service, verdict, rule, message FROM check_findings ORDER BY ALL").fetchall()
    for service, verdict, rule, message in rows:
        found[service].setdefault(verdict, f"{rule}: {message}")
    return found


def _mismatch(contract: Contract, example: Example, findings: dict[str, str]) -> str | None:
    verdict = min(findings, default="pass")
    if verdict == example.verdict:
        return None
    if verdict != "pass":
        return (
            f"it should {example.verdict}, and {'fails' if verdict == 'fail' else 'is unknown'} on {findings[verdict]}"
        )
    untested = [key for key in _UNTESTED if getattr(contract, key) not in (None, {})]
    return "it should fail, and passes" + (f"; examples do not test {', '.join(untested)}" if untested else "")


def _spans(service: str, when: When, example: Example) -> list[Span]:
    # An outermost agent with no name would take that of its first sub-agent.
    has_sub_agent = any(call.agent for step in example.steps for call in step.parallel or [step])
    run = {
        "gen_ai.agent.name": example.agent or (when.agent[0] if when.agent else "main" if has_sub_agent else None),
        "gen_ai.conversation.id": service,
        names.INTENT: example.intent or (when.intent[0] if when.intent else None),
        "service.name": example.attributes.get("service.name"),
    }
    steps = list(_steps(example.steps, example.model))
    # On the resource, attributes of any type and length are kept.
    resource = example.attributes | {"service.name": service}
    spans = run_spans(content_id(service), time.time_ns(), run, steps, service)
    return [replace(span, resource=resource, scope_name=names.EXAMPLE_SCOPE) for span in spans]


def _steps(steps: Sequence[ExampleStep], model: str | None) -> Iterator[Attributes]:
    """A model call for each turn, with its tool calls after it, and a last one that answers."""
    given: list[dict[str, Any]] = [{"role": "system", "content": ""}]
    for number, step in enumerate(steps):
        if step.user is not None:
            given.append({"role": "user", "content": step.user})
            continue
        calls = {f"call_{number}_{place}": call for place, call in enumerate(step.parallel or [step])}
        yield _model_call(model, given, calls)
        ran = {call_id: call for call_id, call in calls.items() if call.ran}
        yield from (_tool_call(call_id, call) for call_id, call in ran.items())
        given = [{"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id}]} for call_id in ran]
        if len(ran) < len(calls):
            # A request is known not to have run only if it is replayed with no result, and with no text after it.
            yield _model_call(model, [_reply(calls), *given], {})
            given = [{"role": "system", "content": ""}]
    yield _model_call(model, given, {})


def _reply(calls: dict[str, ExampleCall]) -> dict[str, Any]:
    asked = [
        {"type": "tool_call", "id": key, "name": c.tool, "arguments": canonical(c.args)} for key, c in calls.items()
    ]
    return {"role": "assistant", "parts": asked}


def _model_call(model: str | None, given: list[dict[str, Any]], calls: dict[str, ExampleCall]) -> Attributes:
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model,
        "gen_ai.input.messages": canonical(given),
        "gen_ai.output.messages": canonical([_reply(calls)]),
    }


def _tool_call(call_id: str, call: ExampleCall) -> Attributes:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.agent.name": call.agent,
        "gen_ai.tool.name": call.tool,
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": canonical(call.args),
        "gen_ai.tool.call.result": canonical(call.result) if call.has_result else None,
        "error.type": "failed" if call.failed else None,
    }
