"""Replacing attributes of other packages, as they are imported, in a way that can be undone."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import wrapt

from otel_toolcheck.capture import libraries, state
from otel_toolcheck.capture.faults import never_raises


class Patch(NamedTuple):
    module: str
    path: str  # such as Class.method
    wrap: Callable[[Any], Any]


_applied: dict[Patch, tuple[Any, str, Any, Any]] = {}
_hooked: set[Patch] = set()


def apply(patches: list[Patch]) -> None:
    """Nothing is imported for this: a module that is not yet loaded is patched when it is."""
    libraries.watch()
    for patch in patches:
        if patch not in _hooked:
            _hooked.add(patch)
            wrapt.register_post_import_hook(lambda module, patch=patch: _apply(patch, module), patch.module)
        elif module := sys.modules.get(patch.module):
            _apply(patch, module)


@never_raises
def _apply(patch: Patch, module: ModuleType) -> None:
    if state.session is None or patch in _applied:
        return
    *owners, name = patch.path.split(".")
    owner: Any = module
    try:
        for part in owners:
            owner = getattr(owner, part)
        original = getattr(owner, name)
    except AttributeError:
        if libraries.note_missing_hook(patch.module):
            return
        raise
    replacement = patch.wrap(original)
    setattr(owner, name, replacement)
    _applied[patch] = (owner, name, original, replacement)


def undo() -> None:
    """Remove our patches. One that another library has wrapped since stays, and is inert without a session."""
    for patch, (owner, name, original, replacement) in list(_applied.items()):
        if vars(owner).get(name) is replacement:
            setattr(owner, name, original)
            del _applied[patch]
