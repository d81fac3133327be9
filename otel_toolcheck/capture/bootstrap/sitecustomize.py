"""Python imports this at start-up when `toolcheck exec` has put its folder on PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import sys


def _run_the_one_that_this_hides() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", sys.path)
    if spec and spec.loader:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def _instrument() -> None:
    try:
        from otel_toolcheck.capture import summary
        from otel_toolcheck.capture.api import instrument

        summary.begin()
        instrument()
    except ModuleNotFoundError as error:
        _say(f"{error}; install otel_toolcheck in the environment of {sys.executable}")
    except Exception as error:
        _say(str(error))


def _say(reason: str) -> None:
    sys.stderr.write(f"toolcheck: this program is not recorded: {reason}\n")


if __name__ == "sitecustomize":
    try:
        _run_the_one_that_this_hides()
    finally:
        _instrument()
