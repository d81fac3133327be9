"""The lowest versions that pyproject.toml allows. Run as a script, it prints them for pip.

As a pytest plugin (`-p tests.oldest`), it lets the tests' mock transports serve SDKs that still send with httpx,
and leaves out the tests of what those SDKs lack.
"""

import re
import sys
import tomllib
from pathlib import Path

NEEDS_A_NEWER_SDK = re.compile(
    r"responses|history_on_the_server|test_tool_choice|background_response|other_requests"  # the Responses API
    r"|\[beta\.|-parse-False-None|chat.completions-stream-|given_up.*helper|cloud_clients"
    r"|broken_connection|error_event"  # the SDK neither wraps the error nor closes the stream
)


def lowest_versions(*extras):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    needed = project["dependencies"] + [each for extra in extras for each in project["optional-dependencies"][extra]]
    return [requirement.split(",")[0].replace(">=", "==") for requirement in needed]


def pytest_load_initial_conftests():
    import httpx

    sys.modules["httpx2"] = httpx


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not NEEDS_A_NEWER_SDK.search(item.name)]


if __name__ == "__main__":
    print(*lowest_versions(*sys.argv[1:]), sep="\n")
