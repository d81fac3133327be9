"""Which results report an error, and which values are someone's mask."""

import json

import pytest

from otel_toolcheck.messages.failures import reports_error
from otel_toolcheck.messages.masks import is_mask, mark_masks
from otel_toolcheck.messages.values import call_arguments, requested_arguments, tool_result
from otel_toolcheck.names import MASKED


def command(**outcome):
    return {"stdout": "", "stderr": "", "outcome": outcome}


ERRORS = [
    "Tool execution was not approved.",
    "Error: identity check failed",
    "error",
    "  ERROR 500",
    "Error executing tool verify: boom",
    "[ERROR] no",
    "❌ Error: x",
    "**Error**: no",
    "Error code: 404",
    "Error: no such user",
    "Error: 0 rows were updated",
    "ValueError: bad id",
    "KeyError('id')",
    "java.io.IOException: closed",
    "Exception: x",
    "Observation: Error: down",
    "Failed to connect",
    'Traceback (most recent call last):\n  File "a.py"',
    "An error occurred while running the tool.",
    "Tool 'a' failed",
    "MCP error -32602: bad",
    "<tool_use_error>no</tool_use_error>",
    "Error: refused by policy",
    "1 validation error for A",
    "meta=None content=[TextContent(type='text', text='no')] structured_content=None is_error=True",
    "meta=None content=[] is_error=True result_type='complete'",
    "{'error': 'no', 'at': datetime(2026, 1, 1)}",
    '{"error": "cut he',
    "{'ok': False, 'error': 'no'}",
    {"error": "no"},
    {"error": {"code": 1}},
    {"error": True},
    {"error": 404},
    {"data": None, "errors": [{"message": "no"}]},
    {"success": False, "error_message": "no"},
    {"errorMessage": "no", "errorType": "KeyError"},
    {"is_error": True},
    {"content": [], "isError": True},
    {"status": "error", "error_message": "no"},
    {"result": "Error: no"},
    [{"type": "text", "text": "Error: no"}],
    [{"text": '{"error": "no"}'}],
    {"content": [{"type": "text", "text": "Error: no"}], "isError": False},
    [command(type="exit", exit_code=0), command(type="exit", exit_code=2)],
    [command(type="timeout")],
    {"type": "bash_code_execution_result", "return_code": 1},
    {"type": "web_search_tool_result_error"},
]
ORDINARY = [
    None,
    "",
    0,
    [],
    {},
    "ok",
    "Verified. No errors were found.",
    "Errors: 0",
    "Error rate: 0.2%",
    "Error-free",
    "error.log",
    "Error: none",
    "error: null, rows: 3",
    "Errorless",
    "The log says Error: disk full",
    "Failed logins: 3",
    "Failed: 0",
    "Exceptional service",
    "Terror: a novel",
    "meta=None content=[TextContent(text='is_error=True')] is_error=False",
    {"error": None},
    {"error": ""},
    {"error": False},
    {"error": []},
    {"error": 0},
    {"error": "none"},
    {"error": 0.02},
    {"errors": []},
    {"file": "a.py", "errors": ["E501"]},
    {"verified": False},
    {"is_error": False},
    {"rows": [{"error": "old"}]},
    [{"error": "old"}],
    ["Error: a line of a log"],
    {"title": "Error: a ticket"},
    {"status": []},
    [command(type="exit", exit_code=0)],
    {"outcome": {"type": "timeout"}},
    {"type": "bash_code_execution_result", "return_code": 0},
]
MASKS = [
    "[REDACTED]",
    "__REDACTED__",
    "<redacted>",
    "***",
    "********",
    "••••",
    "REDACTED",
    "[redacted]",
    "[REDACTED:email]",
    "[EMAIL_REDACTED]",
    "**REDACTED**",
    "[Filtered]",
    "[Scrubbed due to 'password']",
    "<MASKED>",
    "<elided>",
    "<hidden>",
    "<EMAIL_ADDRESS>",
    "[PHONE]",
    "{EMAIL}",
    "{{EMAIL}}",
    "████",
    "{{redacted}}",
    "XXX-XX-1234",
    MASKED,
]
VALUES = [
    "*",
    "**",
    "**/*.py",
    "* * * * *",
    "***bold***",
    "*** URGENT ***",
    "*** Begin Patch\n*** End Patch",
    "a\n\n***\n\nb",
    "redacted",
    "the redacted report",
    "<input hidden>",
    "<b>",
    "[draft]",
    "x" * 8,
    "a <hidden> b",
    "[unmasked]",
]


@pytest.mark.parametrize(("results", "wanted"), [(ERRORS, True), (ORDINARY, False)], ids=["errors", "ordinary"])
def test_a_result_reads_the_same_as_a_value_and_as_json(results, wanted):
    forms = [form for result in results for form in (result, json.dumps(result))]
    assert [form for form in forms if reports_error(form) != wanted] == []
    assert [form for form in forms if bool(tool_result(form)[1]) != wanted] == []


def test_masks_are_no_values():
    for mask in MASKS:
        assert is_mask(mask), mask
        for read in (requested_arguments, call_arguments):
            assert read(json.dumps({"to": [mask], "n": 1})) == (f'{{"n":1,"to":["{MASKED}"]}}', "partial"), mask
            assert read(mask) == (None, "missing"), mask
        assert tool_result({"to": mask})[0] == f'{{"to":"{MASKED}"}}'


def test_values_that_only_look_like_masks_stay():
    assert mark_masks(VALUES) == VALUES


@pytest.mark.parametrize(
    ("written", "marked"),
    [
        ("Write to [REDACTED] or <PERSON>.", "Write to ? or ?."),
        ("g***@example.com", "?"),
        ("j***@e***.com", "?"),
        ("**** **** 1234", "? ? 1234"),
        ("token=***", "token=?"),
    ],
)
def test_a_mask_inside_text_hides_only_that_part(written, marked):
    assert mark_masks(written) == marked.replace("?", MASKED)
