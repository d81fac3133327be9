"""A wrong contract is refused with its place and a suggestion; a right one loads however it was saved."""

import json
import pickle
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_toolcheck import ToolcheckError
from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.rules.patterns import matches

START = "contracts:\n  - name: c\n    "
GOOD = f"{START}forbidden: [löschen]\n    max_tool_calls: 3\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def from_text(text, encoding="utf-8"):
        (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
        return load_contracts("c.yaml")

    return from_text


@pytest.mark.parametrize(
    ("line", "place", "says"),
    [
        ("forbiden: [a]", "3:5", "contracts[0].forbiden: unknown key; did you mean 'forbidden'?"),
        ("when: {servise: a}", "3:12", "did you mean 'service'?"),
        ("when: {zzz: a}", "3:12", "the keys here are service, agent, intent, input, model, attributes"),
        ("required: get_quote", "3:5", "expected a list, got 'get_quote'; did you mean [get_quote]?"),
        ("required: [a, 5]", "3:19", "expected text, got 5; put it in quotes"),
        ('required: [""]', "3:16", "it is empty"),
        ("forbidden:", "3:5", "it has no value"),
        ("max_tool_calls: true", "3:5", "expected a whole number, got true"),
        ("max_tool_calls: -1", "3:5", "greater than or equal to 0"),
        ("max_seconds: 30s", "3:5", "write digits alone"),
        ("max_tokens: 99999999999999999999999", "3:5", "less than or equal to"),
        ("severity: warn", "3:5", "did you mean 'warning'?"),
        ("match: in_order", "3:5", "there is no sequence"),
        ("sequence: [a, {tool: b, optinal: true}]", "3:29", "did you mean 'optional'?"),
        ("sequence: [[a, b]]", "3:16", "did you mean {parallel: [...]} or {one_of: [...]}?"),
        ("sequence: [{tool: a, one_of: [b]}]", "3:16", "not tool and one_of together"),
        ("sequence: [{one_of: []}]", "3:17", "it is empty"),
        ("sequence: [{one_of: [a], args: {b: 1}}]", "3:30", "args belongs beside a tool"),
        ("sequence: [{parallel: [a, b], repeat: true}]\n    match: subset", "3:16", "can repeat only with"),
        ("order: [{tool: a}]", "3:13", "give one of after, followed_by or never_after"),
        ("order: [{after: a}]", "3:13", "the key 'tool' is missing"),
        ("output: '(booked'", "3:5", "this is not a regular expression (missing )"),
        ("when: {input: '(?!no)'}", "3:12", "RE2 has no look-ahead"),
        ('output: "\\d"', "3:15", "write a regular expression in single quotes"),
        ("allowed: [*_room]", "3:15", "put a name that starts with * in quotes"),
        ("name: d", "3:5", "the key 'name' is given twice; the first is on line 2"),
        ("args: {a: {hours: {maximum: 8}}}", "3:16", "a key of the value goes under 'properties'"),
        ("args: {a: {properties: {n: {maximun: 8}}}}", "3:33", "did you mean 'maximum'?"),
        ("args: {a: {type: str}}", "3:16", "did you mean 'string'?"),
        ("args: {a: {$ref: other.json}}", "3:16", "nothing is fetched"),
        ("args: {a: {pattern: '('}}", "3:16", "is not a regular expression"),
        ("args: {a: [n]}", "3:12", "expected a JSON Schema"),
        ("sql: [nowhere.sql]", "3:11", "nowhere.sql"),
        ("output: !!python/name:os.getcwd ''", "3:13", "is not supported"),
        ("required: [a]\n  - name: c", "4:5", "the name 'c' is already used at c.yaml:2:5"),
        ("required: [a]\n  - name: health", "4:5", "choose another"),
        ("required: [a]\nhealth: {lop: error}", "4:10", "did you mean 'loop'?"),
        ("required: [a]\nprices: {m: {input: 1, outpt: 2}}", "4:10", "did you mean 'output'?"),
        ("required: [a]\n---\ncontracts: []", "5:1", "keep one YAML document in a file"),
        ("scope:\xa0run\n    required: [a]", "4:5", "no-break space"),
        ("required:\n\t- a", "4:1", "indent with spaces"),
    ],
)
def test_a_mistake_is_named_with_its_place(load, line, place, says):
    with pytest.raises(ToolcheckError) as refused:
        load(f"{START}{line}\n")
    assert f"c.yaml:{place}: " in str(refused.value)
    assert says in str(refused.value)


def test_every_mistake_is_reported_in_one_pass(load):
    with pytest.raises(ToolcheckError) as refused:
        load(f"{START}requird: [a]\n    max_tokens: many\n  - forbidden: [a]\n")
    assert re.findall(r"c.yaml:(\d+)", str(refused.value)) == ["3", "4", "5"]


@pytest.mark.parametrize("text", ["", "# nothing\n", "contracts: []\n", "- name: c\n", "name: c\n", "words\n"])
def test_a_file_without_contracts_is_refused(load, text):
    with pytest.raises(ToolcheckError, match=r"c\.yaml"):
        load(text)


def test_endless_files_are_refused(load, monkeypatch):
    monkeypatch.setattr("otel_toolcheck.rules.documents._MAX_VALUES", 1000)
    doubling = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    for text, says in [
        (doubling, "aliases"),
        ("a: &a [*a]", "nested"),
        ("a: &a {<<: *a}", "nested"),
        ("[" * 600, "nested"),
    ]:
        with pytest.raises(ToolcheckError, match=says):
            load(text)


def test_it_loads_alike_however_it_was_saved(load):
    clean = load(GOOD)
    as_json = json.dumps({"contracts": [{"name": "c", "forbidden": ["löschen"], "max_tool_calls": 3}]}, indent="\t")
    assert load(GOOD, "utf-16") == load(GOOD, "utf-8-sig") == load(GOOD.replace("\n", "\r\n")) == clean
    assert (
        load(f"---\n{GOOD}...\n") == load(f"{GOOD}---\n") == load(GOOD.replace("\n", " \t\n")) == load(as_json) == clean
    )


def test_values_are_read_as_yaml_1_2(load):
    loaded = load(
        f"{START}sequence: [{{tool: on, args: {{a: no, b: 2026-09-01, c: 12:30, d: 007, e: 1e3, f: null, 1: '1'}}}}]"
    )
    [step] = loaded.contracts[0].sequence
    assert (step.tool, step.args) == (
        "on",
        {"a": "no", "b": "2026-09-01", "c": "12:30", "d": "007", "e": 1000, "f": None, "1": "1"},
    )


def test_anchors_and_merges(load):
    loaded = load(
        "contracts:\n  - &base {name: a, max_tokens: 5, required: [x]}\n  - {<<: *base, name: b, max_tokens: 6}"
    )
    assert [(each.name, each.max_tokens, each.required) for each in loaded.contracts] == [
        ("a", 5, ["x"]),
        ("b", 6, ["x"]),
    ]


def test_sources_are_gathered(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/a.yml").write_text(GOOD)
    (tmp_path / ".a.yaml").write_text("an editor's leftover")
    (tmp_path / "levels.yaml").write_text("health: {loop: error}")
    loaded = load_contracts(tmp_path, f"{tmp_path}/*/*.yml", [{"name": "d", "sequence": ("a", "b")}])
    assert [contract.name for contract in loaded.contracts] == ["c", "d"]
    assert (loaded.health.loop, loaded.health.no_tool) == ("error", "warning")
    assert pickle.loads(pickle.dumps(loaded)) == loaded == load_contracts(loaded)
    with pytest.raises(ToolcheckError, match=r"levels.yaml:1:10 sets it otherwise"):
        load_contracts(tmp_path, {"health": {"loop": "ignore"}})
    with pytest.raises(ToolcheckError, match="no file matches"):
        load_contracts(f"{tmp_path}/*.json")
    with pytest.raises(ToolcheckError, match="contract d: requird: unknown key; did you mean 'required'"):
        load_contracts({"name": "d", "requird": ["a"]})


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.text("ab*?", max_size=6), st.text("ab?", max_size=6))
def test_only_the_star_is_special(pattern, name):
    assert matches(pattern, name) == bool(re.fullmatch(re.escape(pattern).replace(r"\*", ".*"), name))


def test_lint_needs_no_store(cli, tmp_path):
    (tmp_path / "c.yaml").write_text(GOOD, encoding="utf-8")
    done = cli("lint", tmp_path / "c.yaml")
    assert (done.returncode, done.stdout) == (
        0,
        "1 valid contract, 0 warnings (no store, so names were not looked up)\n",
    )
