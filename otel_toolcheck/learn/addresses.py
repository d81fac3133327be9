"""Arguments that say where something goes, and whose values are a closed set, as JSON Schema."""

import re
from typing import Any

from otel_toolcheck.capture.values import is_secret
from otel_toolcheck.learn.evidence import Addresses

_FEWEST_RUNS = 10
_SPECIAL = re.compile(r"[\\.+*?()|\[\]{}^$]")
_FORMS = {
    "web": r"(https?://)?(www\.)?({})(:[0-9]+)?([/?#].*)?",
    "mail": r"[\w.+'-]+@({})",
    "text": "{}",
}


def is_closed(seen: Addresses) -> bool:
    """The share of runs with a value of their own estimates how often the next run will bring a new one (Good-Turing).

    A small sample is forgiven a stray run or two. A large one must show that new values are rare.
    """
    forgiven = min(seen.runs / 10, 2 + seen.runs / 50)
    return seen.runs >= _FEWEST_RUNS and seen.novel_runs <= forgiven and not is_secret(seen.key)


def schema(seen: Addresses) -> dict[str, Any]:
    """An empty value sends nothing anywhere, and so is always allowed."""
    entries = {form: [entry for its_form, entry in seen.entries if its_form == form] for form in _FORMS}
    one: dict[str, Any] = {"enum": [*entries["text"], "", None]}
    if entries["web"] or entries["mail"]:
        escaped = {form: "|".join(_SPECIAL.sub(r"\\\g<0>", text) for text in entries[form]) for form in _FORMS}
        choices = (template.format(escaped[form]) for form, template in _FORMS.items() if entries[form])
        one = {"pattern": f"(?i)^({'|'.join(choices)})?$"}
    if not seen.in_lists:
        return one
    if not seen.alone:
        return {"items": one}
    if "pattern" in one:  # each of these keywords passes a value of the other's type
        return one | {"items": one}
    return {"anyOf": [one, {"type": "array", "items": one}]}
