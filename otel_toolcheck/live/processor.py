"""`ToolCheckProcessor`: verdicts on runs as they finish, inside the service."""

import atexit
import contextlib
import inspect
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from opentelemetry.context import Context
from opentelemetry.metrics import MeterProvider
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from otel_toolcheck.capture.batch_worker import BatchWorker
from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.live.child import ChildJudge
from otel_toolcheck.live.holding import BufferedTrace, TraceBuffer
from otel_toolcheck.live.messages import BatchResult, Verdict
from otel_toolcheck.live.reporting import Reporter
from otel_toolcheck.rules.loading import Source

__all__ = ["ToolCheckProcessor", "Verdict"]

_BATCH_BYTES = 16 << 20
_SHUTDOWN_SECONDS = 30.0


class ToolCheckProcessor(SpanProcessor):
    """Judges each finished run by the contracts (files, folders or dicts) and the health checks.

    Add it to a TracerProvider, or pass it to `instrument(processors=[...])`. Each verdict, passes too, goes to a
    `gen_ai.evaluation.result` event, to the counter `toolcheck.verdicts`, and on a background thread to `on_result`.

    intent_attribute, conversation_attribute: where another emitter's spans hold these labels.
    final_tools: the tools on which an agent ends without another model call.
    logger_provider, meter_provider: default to the global ones.

    Raises ToolcheckError for a bad contract. After that, no fault of ours or of the callback reaches the application.
    """

    def __init__(
        self,
        *contracts: Source,
        on_result: Callable[[Verdict], object] | None = None,
        intent_attribute: str = "",
        conversation_attribute: str = "",
        final_tools: Sequence[str] = (),
        logger_provider: Any = None,
        meter_provider: MeterProvider | None = None,
    ) -> None:
        if on_result is not None and not callable(on_result):
            raise ToolcheckError(f"on_result must be a function, not {type(on_result).__name__}")
        if inspect.iscoroutinefunction(on_result):
            raise ToolcheckError(
                "on_result is called on a thread with no event loop, so it cannot be async; "
                "pass a plain function that calls asyncio.run_coroutine_threadsafe"
            )
        labels = {"intent_attribute": intent_attribute, "conversation_attribute": conversation_attribute}
        labels["final_tools"] = final_tools if isinstance(final_tools, str) else ",".join(final_tools)
        loaded = load_contracts(*contracts)
        self._judge = ChildJudge(loaded, labels)
        self._reporter = Reporter(on_result, logger_provider, meter_provider, loaded.waivers)
        self._buffer = TraceBuffer()
        self._stopped = False
        self._reset()
        _processors.add(self)
        atexit.register(self.shutdown)  # capture flushes its processors, but does not own them

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        self._put(span, ended=False)

    def on_end(self, span: ReadableSpan) -> None:
        self._put(span, ended=True)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Report every run that has finished. False if time ran out, or spans were dropped since the last flush."""
        return self._stopped or self._worker.flush(timeout_millis / 1000)

    def shutdown(self) -> None:
        """Report what is left, finished or not, and stop."""
        if not self._stopped:
            self._stopped = True
            atexit.unregister(self.shutdown)
            self._worker.flush(_SHUTDOWN_SECONDS)

    def _reset(self) -> None:
        # Judging costs much the same for one run as for a hundred, so runs are gathered between the worker's ticks.
        self._worker = BatchWorker("toolcheck-processor", self._judge_finished, lambda: self._closed)
        self._closed = False
        self._counted = 0
        self._lossless = True

    def _after_fork(self) -> None:
        self._reset()
        inherited, self._buffer = self._buffer, TraceBuffer()
        with self._reporter.catching("starting afresh after a fork"):
            self._judge.disown()
            self._buffer = inherited.after_fork()

    def _put(self, span: ReadableSpan, *, ended: bool) -> None:
        try:
            if not self._stopped:
                self._buffer.put(span, ended=ended)
                self._worker.start()
        except Exception:
            self._reporter.fault("taking a span")
            with contextlib.suppress(Exception):
                self._buffer.drop(span, ended=ended)

    def _judge_finished(self, flushing: bool) -> bool:
        """Judge the traces that have finished. False if spans were lost since the last flush."""
        last, buffer, finished = self._stopped, self._buffer, False
        with self._reporter.catching("judging"):
            for batch in _batches(buffer.take(flushing=flushing or last, everything=last)):
                self._judge_batch(batch)
            if (dropped := buffer.dropped) > self._counted:
                self._lose(dropped - self._counted, "they came faster than they were judged")
                self._counted = dropped
            finished = True
        self._lossless &= finished
        if last:
            with self._reporter.catching("stopping"):
                self._judge.close()
            self._closed = True
        lossless = self._lossless
        self._lossless |= flushing
        return lossless

    def _judge_batch(self, batch: list[tuple[BufferedTrace, bool]]) -> None:
        judged = self._ask_judge(batch)
        if judged.fault:
            self._lose(sum(len(trace.ended) for trace, _ in batch), f"judging failed: {judged.fault}")
        for trace, final in batch:
            if f"{trace.id:032x}" in judged.unfinished:
                self._buffer.keep_waiting(trace)
            else:
                self._buffer.done(trace, final=final)
        for verdict in judged.verdicts:
            self._reporter.report(verdict)

    def _ask_judge(self, batch: list[tuple[BufferedTrace, bool]]) -> BatchResult:
        try:
            traces = [self._buffer.to_judge(trace, final=final) for trace, final in batch]
            try:
                return self._judge.judge_batch(traces)
            except (EOFError, OSError):  # it may have been killed by a signal meant for the whole service
                return self._judge.judge_batch(traces)
        except Exception as error:
            return BatchResult(fault=ascii(error))

    def _lose(self, spans: int, why: str) -> None:
        self._lossless = False
        self._reporter.dropped(spans, why)


def _batches(due: list[tuple[BufferedTrace, bool]]) -> Iterator[list[tuple[BufferedTrace, bool]]]:
    batch, size = [], 0
    for trace, final in due:
        batch.append((trace, final))
        size += trace.size
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


_processors: "weakref.WeakSet[ToolCheckProcessor]" = weakref.WeakSet()


def _after_fork() -> None:
    for processor in list(_processors):
        processor._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
