"""Judging hand-made runs."""

import re

import yaml

from otel_toolcheck.checking.judging import judge
from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.checking.results import results
from tests.traces import START_NS, Call, agent_run

_CALL = re.compile(r"(\w+)(?: (\{.*?\}))?(?: (fails|is only asked for|returns|runs) ?(.*))?")


def written(text, service="shop"):
    """The spans of a run, or a conversation, in the notation of docs/contracts.md."""
    spans = []
    for number, run in enumerate(text.split(" // ")):
        turns, words = [], {}
        for turn in run.removesuffix(" → …").split(" → "):
            if said := re.fullmatch(r'(question|answer) "(.*)"', turn):
                words[said[1]] = said[2]
            elif turn.startswith("attributes "):
                words["resource"] = yaml.safe_load(turn.removeprefix("attributes "))
            else:
                turns.append([_call(call) for call in turn.split(" + ")])
        conversation = f"{service}:{text}" if " // " in text else None
        made = agent_run(
            *turns, service=service, conversation=conversation, start_ns=START_NS + number * 10**9, **words
        )
        spans += without_end(made) if run.endswith("…") else made
    return spans


def _call(text):
    name, args, verb, rest = _CALL.fullmatch(text).groups()
    call = Call(name, yaml.safe_load(args or "{}"), error=verb == "fails")
    call.traced = call.answered = verb != "is only asked for"
    if verb == "returns":
        call.result = yaml.safe_load(rest)
    if verb == "runs":
        call.attributes = {"code.function.name": rest}
    return call


def without_end(spans):
    """Less the agent span and the final answer."""
    return spans[1:-1]


def without(spans, *keys):
    for span in spans:
        span.attributes = {key: value for key, value in span.attributes.items() if key not in keys}
    return spans


def judged(connection, *contracts, health=False, **options):
    judge(connection, load_contracts(*contracts), health=health, **options)
    return list(results(connection, passes=True))
