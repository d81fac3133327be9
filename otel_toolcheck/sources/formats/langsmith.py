"""LangSmith's runs: whole, nested under `child_runs`, or as a post and a later patch."""

from typing import Any

from otel_toolcheck.dialects.platforms import LANGSMITH, user_metadata
from otel_toolcheck.messages.values import first, mapping
from otel_toolcheck.otlp.limits import DecodeError
from otel_toolcheck.otlp.records import STATUS_ERROR, Span
from otel_toolcheck.otlp.values import Decoded, plain, quoted
from otel_toolcheck.sources.formats import Format
from otel_toolcheck.sources.spellings import Fields, decoded_text, field, fields_of, identified, time_ns, words
from otel_toolcheck.sources.transcripts import as_text

_UUID_LENGTH = 36


def _matches(document: Any) -> bool:
    keys = fields_of(document).keys()
    is_patch = keys >= {"endtime"} and ("dottedorder" in keys or document.get("operation") == "patch")
    return not keys.isdisjoint(("id", "runid")) and (keys >= {"runtype", "starttime"} or is_patch)


class _Runs:
    """The runs of one file. One waits here until its other half, and if need be its ancestors, have been read."""

    def __init__(self) -> None:
        self._waiting: dict[str, Fields] = {}
        self._parents: dict[str, str] = {}  # of the runs that do not name their trace
        self._traces: dict[str, str] = {}  # of those runs, once it is known

    def add(self, document: Any, decoded: Decoded) -> None:
        nested = [fields_of(document)]
        while nested:
            half = {key: value for key, value in nested.pop().items() if value is not None and value != ""}
            run_id = words(field(half, "id", "runid"))
            children = half.pop("childruns", None)
            run = self._waiting.pop(run_id, {}) | half | {"id": run_id}
            if "runtype" in run and not _named_trace(run):
                self._parents[run_id] = _parent(run)
            if run.keys() >= {"runtype", "endtime"} and _named_trace(run):
                _add_run(run, _named_trace(run), decoded)
            else:
                self._waiting[run_id] = run
            inherited = {"parentrunid": run_id, "traceid": _named_trace(run)}
            for child in children if isinstance(children, list) else ():
                nested.append(inherited | {key: value for key, value in fields_of(child).items() if value is not None})

    def finish(self, decoded: Decoded) -> None:
        for run_id, run in self._waiting.items():
            if run.keys() >= {"runtype", "endtime"}:
                _add_run(run, self._root(run_id), decoded)
            else:  # stored as it is, it would keep out the whole run of a later export
                decoded.reject(f"the run {quoted(run_id)} has no {'end' if 'runtype' in run else 'start'} in this file")

    def _root(self, run_id: str) -> str:
        path: dict[str, None] = {}
        while run_id not in self._traces and run_id not in path and self._parents.get(run_id):
            path[run_id] = None
            run_id = self._parents[run_id]
        root = self._traces.get(run_id, run_id)
        self._traces |= dict.fromkeys(path, root)
        return root


def _ancestry(run: Fields) -> list[str]:
    """The ids from the root down to this run."""
    return [step[-_UUID_LENGTH:] for step in words(run.get("dottedorder")).split(".") if step]


def _named_trace(run: Fields) -> str:
    return words(run.get("traceid")) or next(iter(_ancestry(run)), "")


def _parent(run: Fields) -> str:
    listed = decoded_text(run.get("parentrunids"))
    ancestors = _ancestry(run)[:-1] or (listed if isinstance(listed, list) else [])
    return words(run.get("parentrunid")) or (words(ancestors[-1]) if ancestors else "")


def _add_run(run: Fields, trace_id: str, decoded: Decoded) -> None:
    try:
        decoded.spans.append(_span(run, trace_id))
    except DecodeError as error:
        decoded.reject(error)


def _span(run: Fields, trace_id: str) -> Span:
    span = identified(trace_id, run["id"], _parent(run))
    span.name = words(run.get("name"))
    span.start_ns, span.end_ns = time_ns(run.get("starttime")), time_ns(run["endtime"])
    if run.get("error") or words(run.get("status")).lower() == "error":
        span.status_code, span.status_message = STATUS_ERROR, words(run.get("error"))
    extra = mapping(run.get("extra"))
    metadata = plain(mapping(extra.get("metadata")) | mapping(field(run, "metadata", "custommetadata")))
    # A LangSmith session is a project.
    if project := words(field(run, "sessionname", "projectname") or first(metadata, "LANGSMITH_PROJECT")):
        span.resource = {"service.name": project}
    usage = {"input": run.get("prompttokens"), "output": run.get("completiontokens")}
    record = {
        LANGSMITH.kind: words(run["runtype"]).lower(),
        # Hidden content is written as empty maps.
        LANGSMITH.input: run.get("inputs") if mapping(run.get("inputs")) or mapping(run.get("outputs")) else None,
        LANGSMITH.output: run.get("outputs") or None,
        LANGSMITH.usage: usage if any(usage.values()) else None,
        LANGSMITH.parameters: extra.get("invocation_params"),
        LANGSMITH.metadata: metadata or None,
        "gen_ai.tool.call.id": extra.get("tool_call_id"),
    }
    span.attributes |= user_metadata(metadata)
    span.attributes |= {key: as_text(plain(value)) for key, value in record.items() if value is not None}
    return span


FORMAT = Format("LangSmith", _matches, _Runs, wrapped=True)
