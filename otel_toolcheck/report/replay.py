"""A replay as text."""

from collections.abc import Iterator
from itertools import groupby

from otel_toolcheck.advice import with_db
from otel_toolcheck.checking.replay import Replay
from otel_toolcheck.text import count, shorten

_MOST_CAUSES = 10
_WIDTH = 400


def replay_lines(replay: Replay, *, everything: bool) -> Iterator[str]:
    for (action, contract), group in groupby(replay.causes, lambda cause: (cause.action, cause.contract)):
        causes = list(group)
        yield f"{action.upper()} {contract}"
        for cause in causes if everything else causes[:_MOST_CAUSES]:
            yield f"  {count(cause.calls, 'call')} in {count(cause.runs, 'run')}: {shorten(cause.cause, _WIDTH)}"
            values = cause.message.removeprefix(cause.cause).strip() if cause.message != cause.cause else ""
            yield f"    first: call {cause.step} of {cause.run_id} {shorten(values, _WIDTH)}".rstrip()
        if not everything and len(causes) > _MOST_CAUSES:
            yield f"  and {count(len(causes) - _MOST_CAUSES, 'more cause')}; --all lists them"
    if replay.unenforced:
        rules = ", ".join(f"{each.rule} in {each.contract}" for each in replay.unenforced)
        yield f"Only `check` can judge: {rules}."
    if not replay.enforced_rules:
        yield "These contracts have no rule that a guard enforces."
    yield (
        f"Of {count(replay.calls, 'call')} in {count(replay.runs, 'run')}, a guard would have blocked "
        f"{replay.blocked:,} and asked about {replay.asked:,}, in {count(replay.interrupted_runs, 'run')}."
    )
    if replay.unknown:
        yield f"For {count(replay.unknown, 'more call')} the recording does not tell; `check` names what to record."
    if replay.partial_runs:
        yield f"Calls may be missing from {count(replay.partial_runs, 'run')}."
    if replay.unlanded:
        yield with_db(f"Left out: {replay.unlanded}")
    if replay.interrupted_runs:
        yield "A replay cannot show what the model would have done after a refusal."
