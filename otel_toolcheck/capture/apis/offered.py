"""Fingerprints of the offered tools and the system prompt. They seldom change, so they are cached."""

import functools
import hashlib
import json
from typing import Any, NamedTuple

from otel_toolcheck.capture.apis.shapes import Api
from otel_toolcheck.capture.values import fields, items, snapshot, to_json

_CACHE_SIZE = 64


class Offered(NamedTuple):
    definitions: str | None  # JSON; None when some tools are not named in the request
    fingerprint: str
    names: frozenset[str]


# Most recent first. Compared by value, since callers change their lists in place.
_known: list[tuple[Api, Any, Offered]] = []


def offered(api: Api, tools: Any) -> Offered | None:
    global _known
    if not isinstance(tools, (list, tuple)):
        return None
    for known_api, known_tools, found in _known:
        if known_api is api and known_tools == tools:
            return found
    copy = snapshot(tools)
    # A tuple or an object in a schema never equals its copy, but the copies equal each other.
    for known_api, known_tools, found in _known:
        if known_api is api and known_tools == copy:
            return found
    flat = [api.definitions(fields(tool)) for tool in items(copy)]
    definitions = [definition for group in flat for definition in group or ()]
    canonical = sorted(json.dumps(definition, sort_keys=True) for definition in definitions)
    names = frozenset(definition["name"] for definition in definitions)
    found = Offered(None if None in flat else to_json(definitions), _digest("\n".join(canonical)), names)
    _known = [(api, copy, found), *_known[: _CACHE_SIZE - 1]]
    return found


@functools.lru_cache(maxsize=_CACHE_SIZE)
def fingerprint(prompt: str) -> str:
    return _digest(prompt)


def _digest(source: str) -> str:
    return hashlib.sha256(source.encode(errors="surrogatepass")).hexdigest()[:16]
