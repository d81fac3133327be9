"""Matching a model call's input with pending requests. This is how a loop with no enclosing span stays one run."""

from otel_toolcheck.capture import state
from otel_toolcheck.capture.apis.prompt import Prompt
from otel_toolcheck.capture.runs import ModelTurn, OpenRuns, PendingRequest, Run
from otel_toolcheck.capture.values import parse_arguments
from otel_toolcheck.messages.types import RequestPart, ResultPart

# Providers that count their ids, as in call_0, write shorter ones than those that draw them at random.
_UNIQUE_ID_LENGTH = 20
# The name under which a turn waits that the model left open without asking for anything.
GOING_ON = ""
_TOP_SCORE = 7  # the question (4), the arguments (2) and the length of the history (1) all agree


def continued_by(runs: OpenRuns, prompt: Prompt, app_trace: int) -> ModelTurn | None:
    """The turn whose requests this input answers. Ids are reused, so the rest must agree too."""
    if prompt.results:
        result = prompt.results[0]
    elif prompt.resumes or ((prompt.tail or prompt.previous_reply) and not prompt.has_new_question()):
        result = ResultPart(None, GOING_ON)
    else:
        return None
    if not runs.without_id and result.id not in runs.by_key:
        return None
    echo = _echo_of(prompt, result)
    keys = {result.id, result.name, echo.name if echo else None}
    if runs.by_key.keys().isdisjoint(keys):
        return None
    question = prompt.question(before=prompt.tail)
    arguments = parse_arguments(echo.arguments) if echo else None

    def score(pending: PendingRequest, near: bool) -> int:
        turn = pending.turn
        if turn.run.app_trace != app_trace or not _answers(result, echo, pending):
            return 0
        if prompt.previous_reply:
            return _TOP_SCORE if prompt.previous_reply == turn.response_id else 0
        same_question = question == turn.question
        same_arguments = echo is None or arguments == pending.arguments
        unique_id = len(pending.id or "") >= _UNIQUE_ID_LENGTH
        if not (same_question and same_arguments) and not ((near or unique_id) and (same_question or same_arguments)):
            return 0
        in_step = prompt.history_on_server or prompt.begins_reply_at(turn.history_length)
        return 4 * same_question + 2 * same_arguments + in_step

    best, best_score = None, 0
    near = [pending for run in state.recent.get() if run.is_open() for pending in run.pending]
    for is_near in (True, False):
        far = (pending for key in keys if key is not None for pending in reversed(list(runs.by_key.get(key, ()))))
        for pending in near if is_near else far:
            if (found := score(pending, is_near)) > best_score:
                best, best_score = pending.turn, found
                if found == _TOP_SCORE:
                    return best
    return best


def left_waiting(turn: ModelTurn) -> Run | None:
    """The loop that the first turn of a new run may be going on with, after its history was replaced by a summary.

    That is this thread's latest loop, if it still waits for results, offered the same tools and began otherwise.
    """
    run = next((run for run in state.recent.get() if run.is_open()), None)
    if run is None or not run.pending or run.has_successor or run.app_trace != turn.run.app_trace:
        return None
    last = run.pending[-1]
    if (last.name == GOING_ON and run.llm_calls == 1) or run.opening == turn.run.opening:
        return None
    tools, earlier = turn.offered, last.turn.offered
    return run if tools and earlier and tools.names and tools.fingerprint == earlier.fingerprint else None


def take_answered(run: Run, prompt: Prompt) -> tuple[list[ResultPart], list[PendingRequest]]:
    """The results that this input sends for the first time, and the run's requests that they answer, now removed."""
    results, answered = prompt.results, []
    if not run.pending:
        return results, []
    newest_first = sorted(run.pending, key=lambda pending: -pending.turn.number)
    for result in results or [ResultPart(None, GOING_ON)]:
        echo = _echo_of(prompt, result)
        for pending in newest_first:
            if pending not in answered and _answers(result, echo, pending):
                answered.append(pending)
                result.id, result.name = pending.id, pending.name
                break
    if answered and results:
        turn = answered[0].turn
        if others := {p.id: p for p in run.pending if p.turn is turn and p.id and p not in answered}:
            earlier: list[ResultPart] = []
            start = turn.history_length if prompt.begins_reply_at(turn.history_length) else 0
            for result in reversed(list(prompt.results_between(start))):
                if result.id and (found := others.pop(result.id, None)):
                    result.name = found.name
                    answered.append(found)
                    earlier.insert(0, result)
            results = earlier + results
    run.remove_requests(answered)
    return results, answered


def _echo_of(prompt: Prompt, result: ResultPart) -> RequestPart | None:
    """The request that this result answers, as the input repeats it."""
    for echo in prompt.echoes():
        if echo.id == result.id if result.id else echo.name == result.name:
            return echo
    return None


def _answers(result: ResultPart, echo: RequestPart | None, pending: PendingRequest) -> bool:
    if echo and echo.name != pending.name:
        return False
    if pending.id:
        return pending.id == result.id
    # The provider gave no id, so any on the result is the application's invention.
    return pending.name == (echo.name if echo else result.name)
