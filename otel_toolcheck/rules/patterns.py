"""Tool names with * in them, regular expressions, and paths into JSON, in the forms that SQL takes."""

import re


def like(pattern: str) -> str:
    """A tool's name with * in it, as a pattern for SQL's `LIKE ... ESCAPE '\\'`."""
    return re.sub(r"[\\%_]", r"\\\g<0>", pattern).replace("*", "%")


def matches(pattern: str, name: str) -> bool:
    """Whether a name fits a pattern in which only * is special. It never backtracks."""
    if "*" not in pattern:
        return pattern == name
    first, *middle, last = pattern.split("*")
    position = len(first) if name.startswith(first) else -1
    for piece in middle:
        if position < 0 or (position := name.find(piece, position)) < 0:
            return False
        position += len(piece)
    return 0 <= position <= len(name) - len(last) and name.endswith(last)


def pointer(key: str) -> str:
    """The JSON pointer to one key, whatever characters it holds."""
    return "/" + key.replace("~", "~0").replace("/", "~1")


def valid_regex(pattern: str) -> str:
    """Gives the pattern back, or raises ValueError. DuckDB runs it with RE2, which lacks some of Python's syntax."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        groups = re2.compile(pattern, options).groupindex
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").partition("\n")[0]
        if re.search(r"\(\?<?[=!]|\\[1-9]", pattern):
            hint = "RE2 has no look-ahead, look-behind or back-references"
        elif pattern.startswith("*"):
            hint = "write .* for any text"
        else:
            hint = "put a backslash before a character that is meant literally"
        raise ValueError(f"this is not a regular expression ({reason}); {hint}") from None
    for name in groups:
        if f"(?<{name}>" in pattern:  # DuckDB's RE2 is older than this syntax
            raise ValueError(f"this is not a regular expression here; write (?P<{name}>...) for a named group")
    return pattern
