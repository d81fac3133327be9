"""Finding secrets by their key or their shape, and putting MASKED in their place. Masking twice changes nothing."""

import functools
import json
import re
from typing import Any

from otel_toolcheck.names import MASKED

# Text that holds none of these, in lower case, holds no secret that we would find.
HINTS = (
    *("pass", "key", "credential", "authorization", "secret", "pwd", "cookie", "ssn", "cvv", "cvc", "jwt", "bearer"),
    *("card", "token", "://", "curl", "sk-", "_live_", "ghp_", "gho_", "ghs_", "_pat_", "xox", "akia", "aiza", "eyj"),
    *("mysql", "mariadb", "@tcp", "oracle:", "identified by"),
)
_DEEPEST = 64

_SECRET_KEY = re.compile(
    r"passw(or)?d|passphrase|apikey|credential|authorization|(^|_)(secrets?|pwd|cookies?|ssn|cv[vc]|jwt|bearer)($|_)"
    r"|(api|access|private|secret|signing|encryption|subscription)_keys?($|_)|(credit_?card|card_?number)($|_)"
    r"|(?<!page_)(?<!next_)(?<!page)(?<!next)token$"
    r"|(^|_)(db|database|pg|postgres|mysql|mongo|redis|smtp|e?mail|ftp|ssh|proxy|admin|root)_?pass$"  # no boarding_pass
)
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+")
_PATH_BREAK = re.compile(r"""[.\[\]'"]""")
# What comes before a value: the name in a name-and-value pair, a long option, or a key.
_KEY_IN_TEXT = re.compile(
    r"""(?<![\w-])(?:
        (?i:name|key)\\?["']?\s?[:=]\s?\\?["']?(?P<name>[\w-]{3,60})\\?["']?,\s{0,20}\\?["']?(?i:value)\\?["']?\s?[:=]\s?
        | --(?P<option>[\w-]{3,60})[ ](?![-<>|])
        | (?P<key>[\w-]{3,60})(?P<sign>\\?["']?[ ]{0,4}(?:=>|[:=](?![:=])))[ ]{0,4}
    )""",
    re.VERBOSE,
)
_VALUE_IN_TEXT = re.compile(
    r"""(?P<quote>\\"|["'])(?:(?!(?P=quote))(?:\\.|.))*+(?P<closed>(?P=quote))?
    | [\[{].*
    | (?:(?i:bearer|basic|token|digest)[ ])?(?:[^\s,;&}"'\\]|\\(?![nrt"])|["'](?=\w))++""",
    re.VERBOSE | re.DOTALL,
)
_COOKIES = re.compile(r"(?:; ?[\w.-]+=[^\s;\"'\\]*)*")
_NO_SECRET = re.compile(rf"""\\?["']?(?:\w+ )?(?:{re.escape(MASKED)}|\$[{{(]|\$[A-Z_]+\b)""")  # or a shell variable
# Secrets that no key announces. A group of each alternative is the secret. "…" ends a text that was shortened.
_SHAPES = re.compile(
    r"""://[^\s:/@"']{0,100}:([^\s/"']{1,200}(?=@)|(?!\d+…)[^\s/"'@]{1,200}(?=…))
    | ://[^\s:/@"'\[]{0,100}:(?!\d*[/?\#])([^\s"'@]{1,200}(?=@))  # a password with a slash, as base64 has
    | \bhttps?://(\w{20,200})(?=@)  # a token as the user
    | \b\w{1,60}:([^\s"':]{1,200}(?=@tcp\())  # Go's MySQL driver
    | \boracle:(?:thin|oci):\w{1,60}/([^\s"'@]{1,200}(?=@))
    | \b[Bb]earer[ ](?![A-Z]?[a-z]+\b(?![-.~+/]\w))([\w.~+/-]{4,}=*)
    | \bcurl\b[^\n|;]{0,500}?[ ](?:-u[ ]?|--user[ =])["']?[^\s:]{0,100}:([^\s"'\\]+)
    | \b(?:(?:mysql|mariadb)[\w-]{0,10}(?=[ ])[^\n|;&]{0,200}?[ ]-p | sshpass[ ]-p[ ]?)
        ["']?((?<=')[^'\n]+ | (?<=")[^"\n]+ | [^\s"'\\]+)
    | \b(?i:password|identified[ ]by)[ ]'((?:[^'\n]|'')+)  # SQL
    | \baws_(?:secret_access_key|session_token)[ ]([\w/+=]{16,})
    | <(?i:(?:\w{1,20}:)?(?:password|(?:client_?)?secret|api_?key|(?:access_?)?token))>([^<]{1,2000}(?=</))
    | (?:[?&](?:key|sig|signature|X-Amz-Signature)|\b(?:Account|SharedAccess)Key)=([\w%+/=-]{16,})
    | (?<![\w-])(sk-(?=[\w-]{0,40}\d)[\w-]{20,} | [sr]k_live_\w{16,} | gh[pos]_\w{30,} | github_pat_\w{30,}
        | xox[abps]-[\w-]{10,} | AKIA[A-Z0-9]{16}\b | AIza[\w-]{35} | eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)
    | -----BEGIN[ A-Z]{0,20}PRIVATE[ ]KEY-----((?:[\w+/=\s:,\\]|-(?!-))+)""",
    re.VERBOSE,
)
_HEADER = re.compile(r"(?:Proxy-)?Authorization|Cookie|[Xx]-[\w-]+")
_PAIR_NAMES = ("name", "Name", "key", "Key", "header")
_PAIR_VALUES = ("value", "Value", "values")


@functools.lru_cache(maxsize=4096)
def is_secret(key: str) -> bool:
    return _SECRET_KEY.search(_WORD_BREAK.sub("_", key[-200:]).lower()) is not None


@functools.lru_cache(maxsize=4096)
def is_secret_path(path: str) -> bool:
    """Whether any key in a path such as `auth.token[0]` looks secret."""
    return any(map(is_secret, [path, *_PATH_BREAK.split(path)]))


def is_secret_in(owner: dict[Any, Any], key: str) -> bool:
    """As is_secret, and also true of the `value` in a pair such as {name: Authorization, value: ...}."""
    if key in _PAIR_VALUES:
        return any(type(name := owner.get(label)) is str and is_secret(name) for label in _PAIR_NAMES)
    return is_secret(key)


def is_secret_at(items: list[Any], index: int) -> bool:
    """Whether the item before says that this one is a secret: an option of a command, or a header's name in a pair."""
    if not index or type(before := items[index - 1]) is not str:
        return False
    if before in ("-u", "--user"):
        return type(items[0]) is str and items[0].endswith("curl")
    if before.startswith("--"):
        return before.replace("-", "").isalnum() and is_secret(before)
    return len(items) == 2 and _HEADER.fullmatch(before) is not None and is_secret(before)


def mask_text(text: str) -> str:
    """Any text, such as a command, a URL or an error. JSON stays JSON, and is rewritten only if it holds a secret."""
    return _mask_text(text, _DEEPEST)


def mask_sentence(text: str) -> str:
    """A message of ours that may quote span text. There, `reset_password: ...` names a tool and is no key."""
    return _mask_prose(text, bare_colons=False) if _has_hint(text) else text


def mask_value(value: Any, key: str = "") -> Any:
    """A copy of a JSON value. `key` is the key or the dotted path that it stands under."""
    return MASKED if is_secret_path(key) else _mask_value(value, _DEEPEST)


def _has_hint(text: str) -> bool:
    return len(text) > 4 and any(map(text.lower().__contains__, HINTS))


def _mask_text(text: str, depth: int) -> str:
    if not _has_hint(text):
        return text
    if text.lstrip()[:1] in '{["':
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            return _mask_prose(text)
        masked = _mask_value(value, depth)
        if masked == value:
            return text
        written = json.dumps(masked, ensure_ascii=False, separators=(",", ":"))
        return written.encode(errors="backslashreplace").decode()  # half a surrogate pair is escaped again
    return _mask_prose(text)


def _mask_value(value: Any, depth: int, *, is_schema: bool = False) -> Any:
    if isinstance(value, str):
        return _mask_text(value, depth)
    if isinstance(value, dict | list) and not depth:
        return _mask_prose(json.dumps(value))
    if isinstance(value, dict):
        # Among a JSON Schema's properties, `password` holds the description of an argument.
        return {
            key: MASKED
            if is_secret_in(value, str(key)) and not (is_schema and isinstance(item, dict))
            else _mask_value(item, depth - 1, is_schema=key == "properties")
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [MASKED if is_secret_at(value, at) else _mask_value(item, depth - 1) for at, item in enumerate(value)]
    return value


def _mask_prose(text: str, *, bare_colons: bool = True) -> str:
    pieces, done = [], 0
    for found in _KEY_IN_TEXT.finditer(text):
        key = found["name"] or found["option"] or found["key"]
        if found.start() < done or not is_secret(key) or _NO_SECRET.match(text, found.end()):
            continue
        if found["sign"] == ":" and not bare_colons and not key.lower().startswith(("authorization", "x-")):
            continue
        if text.endswith("://", 0, found.start()):  # a URL's user, such as x-access-token
            continue
        if value := _VALUE_IN_TEXT.match(text, found.end()):
            quote = value["closed"] or ""
            pieces += [text[done : found.end()], quote, MASKED, quote]
            more = _COOKIES.match(text, value.end()) if key.lower() == "cookie" else None
            done = (more or value).end()
    return _SHAPES.sub(_without_secret, "".join(pieces) + text[done:])


def _without_secret(found: re.Match[str]) -> str:
    return found.string[found.start() : found.start(found.lastindex or 0)] + MASKED
