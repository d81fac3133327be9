"""Arguments that say where something goes, and whose values are a closed set, as JSON Schema."""

import re
from typing import Any

from otel_toolcheck.learn.evidence import AddressArgument
from otel_toolcheck.masking import is_secret

_FEWEST_RUNS = 10
_SPECIAL = re.compile(r"[\\.+*?()|\[\]{}^$]")
_FORMS = {
    "web": r"(https?://)?(www\.)?({})(:[0-9]+)?([/?#].*)?",
    "mail": r"[\w.+'-]+@({})",
    "text": "{}",
}


def is_closed(argument: AddressArgument) -> bool:
    """Whether the argument's values look like a fixed set.

    The share of runs with a one-off value estimates how often the next run will bring a new one (Good-Turing).
    A small sample may have one or two such runs. A large one must show that new values are rare.
    """
    tolerated = min(argument.runs / 10, 2 + argument.runs / 50)
    return argument.runs >= _FEWEST_RUNS and argument.novel_runs <= tolerated and not is_secret(argument.key)


def schema(argument: AddressArgument) -> dict[str, Any]:
    """A JSON Schema that allows only the values that were seen. An empty value sends nothing, and so is allowed too."""
    entries = {form: [entry for its_form, entry in argument.entries if its_form == form] for form in _FORMS}
    one: dict[str, Any] = {"enum": [*entries["text"], "", None]}
    if entries["web"] or entries["mail"]:
        escaped = {form: "|".join(_SPECIAL.sub(r"\\\g<0>", text) for text in entries[form]) for form in _FORMS}
        choices = (template.format(escaped[form]) for form, template in _FORMS.items() if entries[form])
        one = {"pattern": f"(?i)^({'|'.join(choices)})?$"}
    if not argument.in_lists:
        return one
    if not argument.alone:
        return {"items": one}
    if "pattern" in one:  # each of these keywords passes a value of the other's type
        return one | {"items": one}
    return {"anyOf": [one, {"type": "array", "items": one}]}
