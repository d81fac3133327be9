import json
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_toolcheck.diffs.arguments import Ignored, changes
from otel_toolcheck.diffs.comparison import compare
from otel_toolcheck.diffs.steps import Step, Steps
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.names import CUT, MASKED
from otel_toolcheck.store.inbox import Inbox
from tests.traces import Call, agent_run

paths = st.lists(st.builds(Step, st.sampled_from("abc"), st.integers(0, 1)), max_size=7)


@cache
def levenshtein(old, new):
    if not (old and new):
        return len(old + new)
    replaced = levenshtein(old[1:], new[1:]) + (old[0] != new[0])
    return min(replaced, levenshtein(old[1:], new) + 1, levenshtein(old, new[1:]) + 1)


@settings(derandomize=True, deadline=None, database=None)
@given(paths, paths)
def test_the_alignment_holds_every_step_in_order_with_the_fewest_edits(old, new):
    [side] = compare(Steps(calls=old), Steps(calls=new), Ignored()).sides
    assert ([row.old for row in side.rows if row.old], [row.new for row in side.rows if row.new]) == (old, new)
    assert side.distance == levenshtein(*("".join(step.tool for step in steps) for steps in (old, new)))


def test_a_dropped_repeat_is_no_change_of_arguments():
    old = [Step("x", 0), *(Step("search", {"q": q}) for q in "abc"), Step("y", 0)]
    comparison = compare(Steps(calls=old), Steps(calls=[Step("z", 0), old[1], old[3], Step("z", 0)]), Ignored(), 3)
    assert [row.kind for row in comparison.sides[0].rows] == ["replaced", "match", "missing", "match", "replaced"]
    assert not comparison.differs


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ({"a": 5, "b": True}, {"a": 5.0, "b": 1}, ["b"]),
        ({"a": {"b": [1, 2]}, "c": None}, {"a": {"b": [1, 3]}, "d": 1}, ["a.b[1]", "c", "d"]),
        ({"a": [1]}, {"a": [1, 2]}, ["a"]),
        ({"key": MASKED, "a": 1}, {"key": "hunter2", "a": 2}, ["a"]),
        ({"a": f"abc{CUT}", "b": f"abc{CUT}"}, {"a": "abcdef", "b": f"abd{CUT}"}, ["b"]),
        ({"a": [1, CUT], CUT: 1}, {"a": [1, 2, 3], "b": 1}, []),
    ],
)
def test_changed_arguments(old, new, found):
    assert [change.path for change in changes(old, new)] == found


@pytest.mark.parametrize(
    ("path", "kept"),
    [
        ("id", {"items": [{"id": 2, "n": 3}]}),
        ("items[*].id", {"id": 1, "items": [{"n": 3}]}),
        ("items[0]", {"id": 1, "items": ["[ignored]"]}),
        ("**.id", {"items": [{"n": 3}]}),
        ("sea*:i*", {}),
        ("other:id", {"id": 1, "items": [{"id": 2, "n": 3}]}),
    ],
)
def test_ignored_paths(path, kept):
    assert Ignored([path]).removed_from("search", {"id": 1, "items": [{"id": 2, "n": 3}]}) == kept


def test_a_malformed_path_is_refused():
    with pytest.raises(ToolcheckError, match="is not the path of an argument"):
        Ignored(["a..b"])


def test_the_command(cli, db):
    def run(query, function, *more):
        return agent_run(Call("search", {"q": query}, attributes={"code.function.name": function}), *more)

    runs = [run("a", "app.search"), run("b\x1b[2J", "app.erase", "mail"), run("c", "app.search", "mail")]
    runs.append(run("a", "app.search")[1:-1])
    Inbox(db).add([span for spans in runs for span in spans])
    base, changed, longer, cut = (spans[0].trace_id[:12] for spans in runs)

    done = cli("diff", base, changed)
    assert done.returncode == 1
    assert done.stdout.splitlines() == [
        "The model's choice (requests): edit distance 1, 1 changed argument",
        f"    {base}   {changed}",
        '  ~ search(q="a")  search(q="b\\u001b[2J")',
        '        q: "a" → "b\\u001b[2J"',
        "  +                mail()",
        "The code's calls: edit distance 1, 1 changed argument, 1 changed binding",
        f"    {base}   {changed}",
        '  ~ search(q="a")  search(q="b\\u001b[2J")',
        '        q: "a" → "b\\u001b[2J"',
        "        ran app.erase, where it ran app.search",
        "  +                mail()",
        "The runs differ.",
    ]
    document = json.loads(cli("diff", base, longer, "--format", "json").stdout)
    assert (document["differs"], document["calls"]["distance"]) == (True, 1)
    assert document["requests"]["steps"][0]["arguments"] == [{"path": "q", "old": "a", "new": "c"}]
    assert cli("diff", base, base).returncode == 0
    assert cli("diff", base, longer, "--tolerance", 1).returncode == 1
    assert cli("diff", base, longer, "--tolerance", 1, "--ignore-arg", "q").returncode == 0
    done = cli("diff", base, cut)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (
        3,
        f"Not judged: {cut} is incomplete: its end has not arrived.",
    )
