"""Where a verdict goes: a counter, a log event and the user's callback. A fault in one does not stop the others."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.context import Context
from opentelemetry.instrumentation.utils import suppress_instrumentation

from otel_toolcheck import names
from otel_toolcheck.live.messages import Verdict
from otel_toolcheck.rules.waivers import Waiver
from otel_toolcheck.text import shorten

try:
    from opentelemetry.logs import SeverityNumber, get_logger
except ImportError:  # before OpenTelemetry 1.46
    from opentelemetry._logs import SeverityNumber, get_logger

_log = logging.getLogger("otel_toolcheck.processor")

_EVENT = "gen_ai.evaluation.result"
_SCORES = {"pass": 1.0, "fail": 0.0}
_LEVELS = {None: SeverityNumber.INFO, "warning": SeverityNumber.WARN, "error": SeverityNumber.ERROR}
_LONGEST_EXPLANATION = 2000


class Reporter:
    def __init__(
        self,
        on_result: Callable[[Verdict], object] | None,
        logger_provider: Any,
        meter_provider: metrics.MeterProvider | None,
        waivers: Sequence[Waiver] = (),
    ) -> None:
        self._waivers = waivers
        self._on_result = on_result
        self._logger = get_logger(names.SCOPE, logger_provider=logger_provider)
        meter = metrics.get_meter(names.SCOPE, meter_provider=meter_provider)
        self._verdicts = meter.create_counter("toolcheck.verdicts", "{verdict}", "Runs judged, by contract.")
        self._dropped = meter.create_counter("toolcheck.processor.dropped", "{span}", "Spans that were never judged.")
        self._warned: set[str] = set()

    def report(self, verdict: Verdict) -> None:
        for waiver in self._waivers if verdict.verdict == "fail" else ():
            if waiver.is_expired:
                self._warn_once(waiver.place, f"no longer applies {waiver.place}: it expired after {waiver.until}")
        labels = {"gen_ai.evaluation.name": verdict.contract, "gen_ai.evaluation.score.label": verdict.verdict}
        if verdict.agent:
            labels["gen_ai.agent.name"] = verdict.agent
        if verdict.severity:
            labels["toolcheck.severity"] = verdict.severity
        with self.catching("counting a verdict"):
            self._verdicts.add(1, labels)
        with self.catching("emitting a verdict's event"):
            self._emit(verdict, labels)
        if self._on_result:
            # A callback that asks a model would otherwise make runs to be judged, without end.
            with self.catching("the on_result callback"), suppress_instrumentation():
                self._on_result(verdict)

    def dropped(self, spans: int, why: str) -> None:
        self._warn_once(why.partition(":")[0], f"dropped spans, whose runs are unknown or have no verdict, as {why}")
        with self.catching("counting dropped spans"):
            self._dropped.add(spans)

    @contextlib.contextmanager
    def catching(self, work: str) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            raise
        except BaseException:  # sys.exit() in a callback, too
            self.fault(work)

    def fault(self, work: str) -> None:
        self._warn_once(work, f"met a fault in {work}; the application is not affected", traceback=True)

    def _warn_once(self, topic: str, message: str, *, traceback: bool = False) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            _log.warning("ToolCheckProcessor %s", message, exc_info=traceback)

    def _emit(self, verdict: Verdict, labels: dict[str, str]) -> None:
        attributes: dict[str, Any] = {**labels, "toolcheck.run_id": verdict.run_id}
        if verdict.intent:
            attributes[names.INTENT] = verdict.intent
        if verdict.verdict in _SCORES:
            attributes["gen_ai.evaluation.score.value"] = _SCORES[verdict.verdict]
        if verdict.findings:
            # Causes, unlike messages, quote no argument or result, and so may go to any backend.
            causes = dict.fromkeys(f"{finding.rule}: {finding.cause}" for finding in verdict.findings)
            attributes["gen_ai.evaluation.explanation"] = shorten("; ".join(causes), _LONGEST_EXPLANATION)
        judged = trace.SpanContext(
            int(verdict.trace_id, 16),
            int(verdict.span_id or "0", 16),
            is_remote=False,
            trace_flags=trace.TraceFlags(trace.TraceFlags.SAMPLED),
        )
        self._logger.emit(
            event_name=_EVENT,
            timestamp=time.time_ns(),
            context=trace.set_span_in_context(trace.NonRecordingSpan(judged), Context()),
            severity_number=_LEVELS[verdict.severity],
            attributes=attributes,
        )
