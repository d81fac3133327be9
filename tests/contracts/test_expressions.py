"""What expressions mean, and how a mistake in one is reported. test_engines_agree.py carries this over to SQL."""

import pytest

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.names import CUT, MASKED
from otel_toolcheck.rules import compiling
from otel_toolcheck.rules.evaluation import holds
from otel_toolcheck.rules.loading import read_parts
from otel_toolcheck.rules.parsing import parse
from otel_toolcheck.rules.policies import Call
from otel_toolcheck.rules.provenance import appears, trusted_text

ARGS = {"n": 5, "text": "5", "word": "five", "hidden": MASKED, "part": f"yes {MASKED}", "list": [1, 2], "cut": [1, CUT]}
SCOPE = Call("pay", ARGS, attributes={"user.id": "u1"}).scope()
MEANINGS = {
    True: [
        *("args.n == 5.0", "args.n != args.text", "args.text > 4", "'a' < 'b'", "1 < args.n <= 5", "-args.n < 0"),
        *("0.1 + 0.2 == 0.3", "100.1 - 100 == 0.1", "1.1 * 3 == 3.3", "args.absent == null", "args.list[2] == null"),
        *("args.list[-1] == 2", "1 in args.cut", "'n' in args", "'iv' in args.word", "args.part != null"),
        *("args.hidden == 1 or true", r"matches(args.part, '^yes\b')", "matches(args, '\"n\":5')", "not failed"),
        *("any(x == 1 for x in args.cut)", "all(x > 1 for x in args.list if x != 1)", "all(x for x in [])"),
    ],
    False: ["true == 1", "args.hidden == 1 and false", "9007199254740993 == 9007199254740992", "agent == 'desk'"],
    None: [
        *("args.hidden == null", "args.part == 'yes'", "args.absent > 1", "args.absent.key == 1", "args.n.key == 1"),
        *("args.word > 1", "args.word > args.text", "args.n / 0 > 1", "'1e999' > 1", "1e308 * 10 > 1", "args.n"),
        *("attributes.tenant == null", "result == null", "2 in args.cut", "len(args.cut) > 0", "args.cut[-1] == 1"),
        *("any(x for x in args.word)", "matches(args.part, 'masked')", "matches(args.absent, '')", "1 in args.n"),
    ],
}


@pytest.mark.parametrize("answer", MEANINGS)
def test_meaning(answer):
    assert [text for text in MEANINGS[answer] if holds(parse(text).tree, SCOPE) is not answer] == []


@pytest.mark.parametrize(
    ("written", "place", "says"),
    [
        ('"args.a == 1 and argz.b"', "5:32", "unknown name 'argz'; did you mean 'args'?"),
        ("'args[''é''] == yes'", "5:31", "put text in quotes"),
        (">\n          args.a == 1\n          and open('x')", "7:15", "the only functions are"),
        ("args.a = 1", "5:22", "write =="),
        ("args.a && args.b", "5:23", "write and"),
        ("args.a is null", "5:15", "in place of `is`"),
        ("other.result.ok", "5:15", "only in the `where`"),
        ("args.a + 1", "5:15", "expected something true or false, got a number"),
        ("args.a.lower() == 'x'", "5:15", "the only functions are"),
        ("args.a ** 2 > 1", "5:15", "is not part of this language"),
        ("args[args.a]", "5:20", "expected a key in quotes"),
        ("matches(args.a, '(?=x)')", "5:31", "RE2 has no look-ahead"),
        ("attributes.user.id == 1", "5:15", "write attributes['user.id']"),
        ("any(a for a in args for b in a)", "5:15", "write it like any("),
        ('"args.a # or args.b"', "5:23", "cannot hold a comment"),
        ("not " * 30 + "failed", "5:95", "nested more than 20 deep"),
        ("(" * 500 + "failed" + ")" * 500, "5:", "this is not an expression"),
    ],
    ids=lambda each: each[:20],
)
def test_a_mistake_is_named_with_its_line_and_column(tmp_path, written, place, says):
    path = tmp_path / "c.yaml"
    path.write_text(f"contracts:\n  - name: c\n    conditions:\n      - tool: a\n        must: {written}\n", "utf-8")
    with pytest.raises(ToolcheckError) as refused:
        read_parts([path])
    assert f"c.yaml:{place}" in str(refused.value)
    assert says in str(refused.value)


@pytest.mark.parametrize(
    ("rule", "says"),
    [
        ({"order": [{"tool": "a", "followed_by": "b", "latest": True}]}, "goes with after or never_after"),
        ({"limits": [{"tool": "a", "max": 1.5}]}, "must be a whole number"),
        ({"limits": [{"tool": "a", "max": 1, "within": "soon"}]}, "is not a duration"),
        ({"limits": [{"tool": "a", "max": 1, "sum": "args.a > 1"}]}, "expected a number to add up"),
        ({"provenance": [{"tool": "a", "arg": "b", "from": []}]}, "it is empty"),
        ({"conditions": [{"tool": "a", "must": "x"}]}, r"\(at character 1\)"),
    ],
)
def test_an_entry_that_means_nothing_is_refused(rule, says):
    with pytest.raises(ToolcheckError, match=says):
        read_parts([{"name": "c", **rule}])


def test_every_literal_is_bound():
    compiled = compiling.condition(None, parse("args['k3y'][77] in ['l1t', 88] and matches(attributes.att4, 'p4t')"))
    for literal in ("k3y", "77", "l1t", "88", "att4", "p4t"):
        assert literal not in str(compiled.parts)
        assert literal in str(compiled.parameters)


@pytest.mark.parametrize(
    ("value", "whole", "not_whole"),
    [
        ("bob@x.com", ["to BOB@X.COM.", "<bob@x.com>", "a\nbob@x.com"], ["al.bob@x.com", "bob@x.com.au", "bob@x.comm"]),
        ("x.com", ["https://x.com", "x.com, y.com"], ["bob@x.com", "y.com/x.com", "my-x.com"]),
        ("100", ["$100", "100, 200"], ["1100", "100,000", "1,100", "100.5"]),
        ("DE1", ["IBAN:DE1", "转给DE1账户", "DE12 or DE1"], ["DE1DE1", "éDE1", "DE1_a"]),
    ],
)
def test_a_value_appears_only_whole(value, whole, not_whole):
    assert [text for text in whole + not_whole if appears(value, trusted_text(text))] == whole
    assert appears(value, trusted_text(f"{value}{CUT}")) is None
