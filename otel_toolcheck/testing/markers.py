"""What a test's toolcheck markers ask for, checked before the test runs."""

import glob
import hashlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from otel_toolcheck.checking.examples import failures
from otel_toolcheck.checking.loading import load_parts
from otel_toolcheck.checking.user_sql import check_sql
from otel_toolcheck.diffs.arguments import Ignored
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.rules.documents import Document, refusal, suggest
from otel_toolcheck.rules.language import Contract, ContractSet, Health
from otel_toolcheck.rules.loading import Part, merged

_PLACE = "@pytest.mark.toolcheck"
_FOLDER = "__toolcheck__"
_SNAPSHOT_KEYS = ("snapshot", "tolerance", "ignore_args")
_DOCUMENT_KEYS = ("health", "prices", "waivers")
_LONGEST_NAME = 100


@dataclass
class MarkerSettings:
    contracts: ContractSet | None = None  # None when only a snapshot is asked for
    # Each marker's and each file's contracts. One of every group must apply to a run.
    groups: list[list[str]] = field(default_factory=list)
    snapshot: Path | None = None
    tolerance: int = 0
    ignored: Ignored = field(default_factory=Ignored)


def read_markers(item: pytest.Item, files: dict[Path, list[Part]]) -> MarkerSettings:
    """The markers of the function, its class and its module all hold. `files` keeps what was already read."""
    wanted = MarkerSettings()
    parts: list[Part] = []
    snapshot: dict[str, Any] = {}
    overrides: dict[str, dict[str, Any]] = {"health": {}, "prices": {}}
    judges = False
    markers = list(item.iter_markers("toolcheck"))
    for number, marker in reversed(list(enumerate(markers, 1))):
        keys = dict(marker.kwargs)
        _refuse_unknown(keys)
        snapshot |= {key: keys.pop(key) for key in ("snapshot", "ignore_args") if key in keys}
        if "tolerance" in keys and ("snapshot" in marker.kwargs or "sequence" not in keys):
            snapshot["tolerance"] = keys["tolerance"] if "sequence" in keys else keys.pop("tolerance")
        judges = judges or bool(marker.args or keys or not marker.kwargs)
        if given := {key: keys.pop(key) for key in _DOCUMENT_KEYS if key in keys}:
            settings = Document(given, _PLACE).validate(ContractSet)
            overrides["health"] |= settings.health.model_dump(exclude_unset=True)
            overrides["prices"] |= settings.prices
            parts.append((Document(None, f"{item.nodeid}: {_PLACE}"), ContractSet(waivers=settings.waivers)))
        groups = [_load(source, item, files) for source in marker.args]
        if keys:
            document = Document({"name": "marker" if number == 1 else f"marker {number}", **keys}, _PLACE)
            contract = document.validate(Contract, {"folder": item.path.parent, "check_sql": check_sql})
            groups.append([(document, ContractSet(contracts=[contract]))])
        # Files have their examples run by `toolcheck lint`, which cannot reach those that are written in Python.
        if wrong := list(failures([part for group in groups for part in group if not part[0].positions])):
            raise refusal(wrong)
        for group in groups:
            parts += [part for part in group if not any(part[1] == known for _, known in parts)]
            if names := [contract.name for _, part in group for contract in part.contracts]:
                wanted.groups.append(names)
    _read_snapshot_keys(snapshot, item, wanted)
    if judges or not wanted.snapshot:
        wanted.contracts = _for_a_test(merged(parts), **overrides)
    return wanted


def _refuse_unknown(keys: dict[str, Any]) -> None:
    known = [*Contract.model_fields, *_SNAPSHOT_KEYS, *_DOCUMENT_KEYS]
    for key in keys:
        if key not in known:
            hint = suggest(key, known) or "; it takes contract files, contract keys, snapshot and ignore_args"
            raise ToolcheckError(f"{_PLACE}: {key}: unknown key{hint}")


def _load(source: Any, item: pytest.Item, files: dict[Path, list[Part]]) -> list[Part]:
    if not isinstance(source, str | os.PathLike):
        return load_parts(source)
    places = [folder / source for folder in (item.path.parent, item.config.rootpath)]
    path = next((place for place in places if place in files or place.exists() or glob.glob(str(place))), places[0])
    if path not in files:
        files[path] = load_parts(path)
    return files[path]


def _for_a_test(contracts: ContractSet, health: dict[str, Any], prices: dict[str, Any]) -> ContractSet:
    """A health check that could only warn is left out, unless it was asked for by name: each costs time."""
    named = contracts.health.model_dump(exclude_unset=True) | health
    levels = {rule: level if level == "error" else "ignore" for rule, level in contracts.health} | named
    return contracts.model_copy(update={"health": Health.model_validate(levels), "prices": contracts.prices | prices})


def _read_snapshot_keys(keys: dict[str, Any], item: pytest.Item, wanted: MarkerSettings) -> None:
    if "snapshot" not in keys and keys:
        needs = "snapshot=True or a sequence" if "tolerance" in keys else "snapshot=True"
        raise ToolcheckError(f"{_PLACE}: {' and '.join(keys)} needs {needs}")
    snapshot, tolerance, paths = keys.get("snapshot", False), keys.get("tolerance", 0), keys.get("ignore_args", [])
    paths = [paths] if isinstance(paths, str) else paths
    if not isinstance(snapshot, bool):
        raise ToolcheckError(f"{_PLACE}: snapshot: expected True or False, got {snapshot!r}")
    if type(tolerance) is not int or tolerance < 0:
        raise ToolcheckError(f"{_PLACE}: tolerance: expected a whole number from 0, got {tolerance!r}")
    if not isinstance(paths, list | tuple) or not all(isinstance(path, str) for path in paths):
        raise ToolcheckError(f"{_PLACE}: ignore_args: expected a list of paths, got {paths!r}")
    wanted.snapshot = _snapshot_path(item) if snapshot else None
    wanted.tolerance, wanted.ignored = tolerance, Ignored(paths)


def _snapshot_path(item: pytest.Item) -> Path:
    # Not from the node id, to which xdist may add a group's name.
    name = ".".join([*(node.name for node in item.listchain() if isinstance(node, pytest.Class)), item.name])
    safe = re.sub(r"[^A-Za-z0-9_.\[\]=,+-]", "_", name)[:_LONGEST_NAME]
    parameters = name.partition("[")[2]
    # Two tests must not share a file, also where file names ignore case.
    if safe != name or parameters != parameters.lower():
        safe += f"-{hashlib.blake2b(name.encode(errors='replace'), digest_size=4).hexdigest()}"
    return item.path.parent / _FOLDER / item.path.stem / f"{safe}.json"
