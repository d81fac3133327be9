"""What --spans names: the files, the settings to read them with, and what could not be read."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.scale.places import Place
from otel_toolcheck.sources.source import ReadReport, Source
from otel_toolcheck.store import settings
from otel_toolcheck.store.export import SETTINGS_FILE, SavedSettings, saved_settings

_IN_AN_EXPORT = re.compile(r"(.*)[/\\](?:spans|log_events)[/\\]day=[^/\\]+[/\\][^/\\]+")


def find_files(paths: Sequence[str]) -> list[Place]:
    files = {str(file): file for path in paths for file in Place.parse(path).files()}
    return [file for file in files.values() if not file.path.endswith(SETTINGS_FILE)]


def exports_of(files: Sequence[Place]) -> list[tuple[Place, SavedSettings]]:
    """The settings files of the exports that the files belong to, also when only some of their days were named."""
    folders = {Place(found[1], file.address) for file in files if (found := _IN_AN_EXPORT.fullmatch(file.path))}
    saved = [folder / SETTINGS_FILE for folder in sorted(folders, key=str)]
    return [(place, _read_settings(place)) for place in saved if place.exists()]


def agreed_settings(exports: Sequence[tuple[Place, SavedSettings]]) -> dict[str, str]:
    each = [(place, settings.DEFAULTS | saved.settings) for place, saved in exports]
    for place, own in each[1:]:
        first, agreed = each[0]
        for key, value in own.items():
            if value != agreed[key]:
                raise ToolcheckError(
                    f"{key} is {agreed[key]!r} in {first} but {value!r} in {place}. "
                    "Name a store with --db to use its settings for all"
                )
    return each[0][1] if each else dict(settings.DEFAULTS)


def _read_settings(place: Place) -> SavedSettings:
    with tempfile.TemporaryDirectory(prefix="toolcheck-") as folder, place.opened() as file:
        copy = Path(folder, SETTINGS_FILE)
        copy.write_bytes(file.read())
        try:
            return saved_settings(copy)
        except ToolcheckError as error:
            raise ToolcheckError(str(error).replace(str(copy), str(place))) from None


def read_file(file: Source, faulty: dict[str, ReadReport]) -> Iterator[Decoded]:
    """A source's usable records. If it has others, its report is afterwards in `faulty`, under its name."""
    report = ReadReport(file.name)
    try:
        yield from file.batches(report)
    except OSError as error:
        raise ToolcheckError(f"{file.name}: {error.strerror or error}") from None
    if report.problems.count:
        faulty[file.name] = report
