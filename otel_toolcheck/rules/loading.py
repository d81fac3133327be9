"""Contracts from files, folders and Python values, gathered into one set."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.rules.documents import Document, Location, read_document, refusal
from otel_toolcheck.rules.language import Contract, ContractSet, Health

Source: TypeAlias = "str | os.PathLike[str] | Mapping[str, Any] | Contract | ContractSet | Iterable[Source]"
Part = tuple[Document, ContractSet]

_SUFFIXES = (".yaml", ".yml")


def read_parts(sources: Iterable[Source], check_sql: Callable[[str], object] | None = None) -> list[Part]:
    """The contracts of each source, beside its document. Raises one ToolcheckError for the problems of all.

    A source is a file, folder or glob, one contract or a whole document as a dict, or a list of those. `check_sql` is
    given the text of each `sql` file, and raises ValueError to refuse it. Without it those files are only read.
    """
    parts, problems = [], []
    for source in _flattened(sources, set()):
        try:
            parts.append(_load(source, {"check_sql": check_sql}))
        except ToolcheckError as error:
            problems.append(str(error))
    if problems:
        raise ToolcheckError("\n".join(problems))
    return parts


def merged(parts: list[Part]) -> ContractSet:
    """The parts as one set. Raises ToolcheckError if a name is used twice, or two parts disagree on a setting."""
    problems: list[str] = []
    first: dict[tuple[str, str], tuple[str, Any]] = {}

    def register(kind: str, name: str, value: Any, document: Document, location: Location) -> None:
        if (kind, name) not in first:
            first[kind, name] = document.place(location), value
        elif kind == "contracts":
            reason = f"the name {name!r} is already used at {first[kind, name][0]}; rename one of them"
            problems.append(document.problem(location, reason))
        elif first[kind, name][1] != value:
            problems.append(document.problem(location, f"{first[kind, name][0]} sets it otherwise; keep one of them"))

    for document, part in parts:
        for index, contract in enumerate(part.contracts):
            register("contracts", contract.name, contract, document, ("contracts", index, "name"))
        for rule in sorted(part.health.model_fields_set):
            register("health", rule, getattr(part.health, rule), document, ("health", rule))
        for model, price in part.prices.items():
            register("prices", model, price, document, ("prices", model))
    if problems:
        raise refusal(problems)

    def gathered(wanted: str) -> dict[str, Any]:
        return {name: value for (kind, name), (_, value) in first.items() if kind == wanted}

    contracts = list(gathered("contracts").values())
    waivers = [
        waiver if waiver.place else waiver.written_at(_waiver_place(document, index))
        for document, part in parts
        for index, waiver in enumerate(part.waivers)
    ]
    health = Health(**gathered("health"))
    return ContractSet(contracts=contracts, health=health, prices=gathered("prices"), waivers=waivers)


def _waiver_place(document: Document, index: int) -> str:
    return document.place(("waivers", index)) if document.positions else f"{document.name}: waivers[{index}]"


def _keep_run_ids_as_written(document: Document) -> None:
    """To YAML an id such as 123456789e12 is a number."""
    for location, node in document.texts.items():
        match location:
            case ("waivers", int(index), "run") if isinstance(document.data["waivers"][index]["run"], float):
                document.data["waivers"][index]["run"] = node.value


def _flattened(sources: Iterable[Any], seen: set[Path]) -> Iterator[Any]:
    for source in sources:
        if isinstance(source, str | os.PathLike):
            for path in _files(Path(source)):
                if path.resolve() not in seen:
                    seen.add(path.resolve())
                    yield path
        elif isinstance(source, Mapping | Contract | ContractSet):
            yield source
        elif isinstance(source, Iterable):
            yield from _flattened(source, seen)
        else:
            raise ToolcheckError(f"contracts are given as a path or a dict, not as {type(source).__name__}")


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        found = [file for file in path.rglob("*") if file.suffix.lower() in _SUFFIXES and file.is_file()]
        # Hidden files are editors' leftovers, or a mounted ConfigMap's second copy.
        found = [file for file in found if not any(part.startswith(".") for part in file.relative_to(path).parts)]
        if not found:
            raise ToolcheckError(f"{path}: there is no .yaml or .yml file in this folder")
        return sorted(found)
    if not path.exists() and glob.escape(str(path)) != str(path):
        if not (names := sorted(glob.glob(str(path), recursive=True))):
            raise ToolcheckError(f"{path}: no file matches")
        return [file for name in names for file in _files(Path(name))]
    return [path]


def _load(source: Path | Mapping[str, Any] | Contract | ContractSet, context: dict[str, Any]) -> Part:
    if isinstance(source, Path):
        document = read_document(source)
        if not document.data:
            raise ToolcheckError(f"{source}: it holds no contract; start it with 'contracts:' and a list")
        if isinstance(document.data, list) or (isinstance(document.data, dict) and "name" in document.data):
            raise ToolcheckError(document.problem((), "contracts go in a list under the key 'contracts'"))
        _keep_run_ids_as_written(document)
        part = document.validate(ContractSet, context | {"folder": source.parent})
        if not (part.contracts or part.health.model_fields_set or part.prices or "waivers" in part.model_fields_set):
            raise ToolcheckError(document.problem(("contracts",), "the file holds no contract"))
        return document, part
    if isinstance(source, Mapping):
        if "name" not in source and not source.keys().isdisjoint(ContractSet.model_fields):
            document = Document(dict(source), "the given contracts")
            return document, document.validate(ContractSet, context)
        source = Document(dict(source), f"contract {source.get('name', 'without a name')}").validate(Contract, context)
    part = ContractSet(contracts=[source]) if isinstance(source, Contract) else source
    return Document(None, "the given contracts"), part
