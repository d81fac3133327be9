"""Errors that a user can act on, and the exit statuses of the command line."""

from enum import IntEnum


class Exit(IntEnum):
    PASSED = 0
    VIOLATION = 1
    BAD_INPUT = 2
    NOT_JUDGED = 3


class ToolcheckError(Exception):
    """Bad input or a bad state. The message names the cause and the place, and is printed as it is."""

    exit_status = Exit.BAD_INPUT


class NotJudgedError(ToolcheckError):
    """The input was sound, but the work could not be done."""

    exit_status = Exit.NOT_JUDGED


class StoreBusyError(NotJudgedError):
    """Somebody else held the store for longer than the caller would wait."""


def missing_extra(feature: str, extra: str) -> ToolcheckError:
    return ToolcheckError(f"{feature} needs the '{extra}' extra: in a clone of the project, pip install '.[{extra}]'")
