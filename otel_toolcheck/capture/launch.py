"""Instrumenting a Python program from outside, through its environment."""

import os
from pathlib import Path

from otel_toolcheck.store.paths import StorePath, store_path

# Set for a program that we start. With REDIRECT, our destination also outranks one that the program names itself.
VARIABLE = "TOOLCHECK_EXEC"
REDIRECT = "redirect"


def environment(db: StorePath | None = None, *, endpoint: str | None = None) -> dict[str, str]:
    """os.environ, with what makes each Python that starts under it call instrument()."""
    variables = dict(os.environ)
    variables[VARIABLE] = REDIRECT if db or endpoint else variables.get(VARIABLE, "on")
    variables["TOOLCHECK_DB"] = str(store_path(db))  # absolute, as the program may change its folder
    if endpoint:
        variables["TOOLCHECK_ENDPOINT"] = endpoint
    elif db:
        variables.pop("TOOLCHECK_ENDPOINT", None)
    bootstrap = str(Path(__file__).with_name("bootstrap"))
    others = [entry for entry in variables.get("PYTHONPATH", "").split(os.pathsep) if entry and entry != bootstrap]
    variables["PYTHONPATH"] = os.pathsep.join([bootstrap, *others])
    return variables
