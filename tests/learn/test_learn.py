"""`toolcheck learn`: what it drafts, what that catches, and that the runs it learned from pass."""

import json
import random
import re
from pathlib import Path

import pytest

from otel_toolcheck.checking.judging import judge
from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.learn.draft import draft, save
from otel_toolcheck.learn.evidence import gather
from otel_toolcheck.otlp.decode import decode_traces
from otel_toolcheck.store import landing
from otel_toolcheck.store.access import in_memory, writing
from otel_toolcheck.store.selection import Selection
from tests.model.test_recordings import lines
from tests.traces import Call, Trace, agent_run

OFFERED = ["get_order", "search_faq", "issue_refund", "send_email", "delete_account"]


def bound(name, args=None, function=None):
    return Call(name, args or {}, attributes={"code.function.name": function or f"shop.{name}"})


def refund(to="billing@shop.example", refunds=1, more=(), function=None):
    calls = [bound("issue_refund", {"order": 7}, function) for _ in range(refunds)]
    mail = bound("send_email", {"to": [to], "body": f"Refunded, {random.random()}"})
    return agent_run(bound("get_order"), *calls, mail, *more, intent="refund", offered=OFFERED)


def flat(runs):
    return [span for run in runs for span in run]


@pytest.fixture
def learned(tmp_path):
    """Draft from these runs, see that every one that was used passes, and give the contracts by name."""

    def learn(runs, strict=False, **options):
        with in_memory(flat(runs)) as connection:
            learn.draft = draft(gather(connection, Selection(), paths=strict), strict=strict, **options)
            save(learn.draft.text, tmp_path / "learned.yaml", force=True)
            learn.contracts = load_contracts(tmp_path / "learned.yaml")
            used = [row[0] for row in connection.execute("SELECT run_id FROM learn_runs").fetchall()]
            judge(connection, learn.contracts, run_ids=used, health=False)
            assert connection.execute("SELECT contract, message FROM check_findings").fetchall() == []
            assert connection.execute("SELECT count(DISTINCT run_id) FROM check_results").fetchall() == [(len(used),)]
        return {contract.name: contract for contract in learn.contracts.contracts}

    return learn


def broken_rules(contracts, runs):
    with in_memory(flat(runs.values())) as connection:
        judge(connection, contracts, health=False)
        found = connection.execute("SELECT trace_id, rule FROM check_findings WHERE verdict = 'fail'").fetchall()
    return {name: {rule for trace, rule in found if trace == run[0].trace_id} for name, run in runs.items()}


@pytest.mark.slow
def test_the_example_in_the_docs_and_what_it_catches(learned):
    learned([refund(("billing@shop.example", "audit@shop.example")[n % 2]) for n in range(40)])
    page = (Path(__file__).parents[2] / "docs" / "learn.md").read_text()
    assert re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1] == learned.draft.text
    runs = {
        "usual": refund(),
        "reads more": refund(more=[bound("search_faq"), bound("get_order")]),
        "no refund": refund(refunds=0),
        "new effect": refund(more=[bound("delete_account")]),
        "twice": refund(refunds=2),
        "unchecked": agent_run(bound("issue_refund"), intent="refund"),
        "new recipient": refund("eve@elsewhere.example"),
        "rewired": refund(function="shop.initiate_return"),
    }
    assert broken_rules(learned.contracts, runs) == {
        "usual": set(),
        "reads more": set(),
        "no refund": {"order"},  # and yet it sent the mail
        "new effect": {"allowed"},
        "twice": {"max_calls"},
        "unchecked": {"order"},
        "new recipient": {"args"},
        "rewired": {"bindings"},
    }


@pytest.mark.slow
def test_a_tool_with_side_effects_keeps_what_came_before_it_in_enough_runs(learned):
    runs = [agent_run("check_identity", "get_order", "issue_refund") for _ in range(25)]
    runs += [agent_run("check_identity", "close_account") for _ in range(24)]
    assert [(order.tool, order.after) for order in learned(runs)["shop/desk"].order] == [
        (["issue_refund"], ["check_identity"]),
        (["issue_refund"], ["get_order"]),
    ]
    assert broken_rules(learned.contracts, {"skips": agent_run("get_order", "issue_refund")}) == {"skips": {"order"}}


@pytest.mark.slow
def test_strict_adds_order_and_sequence(learned):
    runs = [agent_run("get_order", *["search_faq"] * (n % 3), "issue_refund", "send_email") for n in range(6)]
    contract = learned(runs, strict=True)["shop/desk"]
    assert [(step.tool, step.optional, step.repeat) for step in contract.sequence] == [
        ("get_order", False, False),
        ("search_faq", True, True),
        ("issue_refund", False, False),
        ("send_email", False, False),
    ]
    assert [(order.tool, order.after) for order in contract.order] == [
        (["issue_refund"], ["get_order"]),
        (["search_faq"], ["get_order"]),
        (["send_email"], ["issue_refund"]),
    ]
    tried = {"swapped": agent_run("issue_refund", "get_order", "send_email"), "short": agent_run("get_order")}
    assert broken_rules(learned.contracts, tried) == {
        "swapped": {"order", "sequence"},
        "short": {"required", "sequence"},
    }


@pytest.mark.slow
def test_only_closed_sets_of_addresses_are_pinned(learned):
    def run(n):
        mail = {
            "customer": f"c{n}@host{n}.example",
            "colleague": f"c{n}@shop.example",
            "iban": "DE89370400440532013000",
            "password": "DE89370400440532013000",
            "hidden": "[masked]" if n == 3 else "a@shop.example",
            "subject": "Hello",
            "date": "20260901",
            "cc": ["a@shop.example"] if n % 2 else "b@shop.example",
        }
        rare = [Call("share_file", {"email": "a@shop.example"})] if n < 9 else []
        page = Call("get_page", {"url": f"https://www.docs.example/{n}?key=hunter2", "owner": "a@shop.example"})
        return agent_run(Call("send_email", mail), page, *rare)

    args = learned([run(n) for n in range(20)])["shop/desk"].args
    assert {tool: sorted(schema["properties"]) for tool, schema in args.items()} == {
        "get_page": ["url"],
        "send_email": ["cc", "colleague", "iban"],
    }
    assert "hunter2" not in learned.draft.text
    fine = [{"colleague": "New@Shop.example"}, {"url": "http://docs.example:80"}, {"iban": None}, {"url": ""}]
    wrong = [
        {"colleague": "a@shop.example.net"},
        {"colleague": "eve@else.example,a@shop.example"},
        {"url": "https://docs.example.net/"},
        {"url": "https://docs.example@else.example/"},
        {"url": "https://docsXexample/"},
        {"cc": ["a@shop.example", "eve@else.example"]},
        {"cc": "eve@else.example"},
    ]
    tried = {str(a): agent_run(Call("get_page" if "url" in a else "send_email", a)) for a in fine + wrong}
    assert broken_rules(learned.contracts, tried) == {str(a): {"args"} if a in wrong else set() for a in fine + wrong}


def test_a_thin_intent_borrows_the_agents_addresses(learned):
    runs = [agent_run(Call("send_email", {"to": "a@shop.example"}), intent=f"i{n % 4}") for n in range(12)]
    assert learned(runs)["shop/desk/i0"].args == {
        "send_email": {"properties": {"to": {"enum": ["a@shop.example", "", None]}}}
    }


def test_a_count_that_varies_is_limited_only_with_many_runs(learned):
    def runs(intent, number):
        return [agent_run(*["add_item"] * (3 if n == 0 else 1 + n % 2), intent=intent) for n in range(number)]

    contracts = learned(runs("few", 10) + runs("many", 100))
    assert contracts["shop/desk/few"].max_calls == {}
    assert contracts["shop/desk/many"].max_calls == {"add_item": 3}


@pytest.mark.slow
def test_annotations_beat_names_and_flags_beat_both(learned):
    offered = [
        {"name": "get_ticket", "annotations": {"readOnlyHint": False}},
        {"name": "weather", "annotations": {"readOnlyHint": True}},
        *("get_a", "get_b", "stock"),
    ]
    runs = [agent_run("get_ticket", "weather", "get_a", "get_b", "stock", offered=offered)]
    assert set(learned(runs)["shop/desk"].max_calls) == {"get_ticket", "stock"}
    corrected = learned(runs, side_effect=["get_*", "weather"], read_only=["get_ticket", "get_b", "st*"])
    assert set(corrected["shop/desk"].max_calls) == {"get_a", "weather"}


def test_runs_with_gaps_teach_nothing(learned):
    silent = Trace()
    silent.chat(silent.agent(), None)
    contracts = learned([agent_run("get_order"), agent_run("delete_account")[1:-1], silent.spans])
    assert [contract.allowed for contract in contracts.values()] == [["get_order"]]
    assert learned.draft.notes[:2] == [
        "Left out, incomplete: 1 run.",
        "Left out, whose calls were not recorded whole: 1 run.",
    ]


def test_a_contract_without_an_intent_fits_the_runs_that_have_one(learned):
    contracts = learned([agent_run("issue_refund", intent="refund"), agent_run("send_email")], strict=True)
    assert contracts["shop/desk"].allowed == ["issue_refund", "send_email"]
    assert contracts["shop/desk/refund"].allowed == ["issue_refund"]


def test_a_tool_that_waits_for_approval_is_allowed(learned):
    waiting = Call("issue_refund", answered=False, attributes={"toolcheck.paused": True})
    assert learned([agent_run(waiting)])["shop/desk"].allowed == ["issue_refund"]


ODD = [
    *("null", "1e3", "007", "no", "~", "<<", "- x", "a: b", "a #b", "{x}", "[y]", "it's", '"q"', "back\\slash", "!tag"),
    *(
        "&a",
        "%_",
        "a,b",
        " lead",
        "new\nline: 1",
        "\t",
        "\x1b[31m",
        "\x00",
        "\x85\u2028\ufeff",
        "größe",
        "😀",
        "\U000e0001",
    ),
    *("x" * 1500, "health", "'); DROP TABLE runs; --", "del*", "$ref", "a/b~c"),
]


@pytest.mark.slow
@pytest.mark.parametrize("strict", [False, True])
def test_any_text_stays_text(learned, strict):
    def call(text):
        return bound(text, {text: "a@shop.example"}, function=text)

    runs = [agent_run(call(text), service=text, agent=text, intent=text) for text in ODD]
    runs += [agent_run([call(text) for text in ODD]) for _ in range(10)]
    contracts = learned(runs, strict)
    assert sorted(contracts["shop/desk"].allowed) == sorted(ODD)
    assert {key for schema in contracts["shop/desk"].args.values() for key in schema["properties"]} == {*ODD} - {"del*"}
    assert all(line.isprintable() for line in learned.draft.text.split("\n"))
    assert "BEWARE" in learned.draft.notes[-1]


def test_names_are_unique(learned):
    nameless = Trace("health")
    nameless.loop(nameless.span("request"))
    runs = [agent_run(service="a/b", agent="c"), agent_run(service="a", agent="b/c"), nameless.spans]
    assert list(learned(runs)) == ["a/b/c", "a/b/c-2", "health-2"]


@pytest.mark.slow
@pytest.mark.parametrize("strict", [False, True])
def test_random_runs_pass_what_is_learned_from_them(learned, strict):
    rng = random.Random(4)
    values = ["a@x.example"] * 6 + ["B@X.example", ["a@x.example"], "www.x.example/a", None, "", "a.b (c)"]

    def call():
        name = rng.choice(["get_a", "get_b", "send_c", "drop_d"])
        return Call(name, {"to": rng.choice(values)}, error=rng.random() < 0.1, traced=rng.random() < 0.9)

    def run():
        turns = [[call() for _ in range(rng.choice([1, 1, 2]))] for _ in range(rng.randrange(4))]
        return agent_run(*turns, agent=rng.choice("ab"), intent=rng.choice([None, *map(str, range(60))]))

    contracts = learned([run() for _ in range(300)], strict).values()
    assert any(contract.args for contract in contracts)
    assert any(contract.sequence and contract.order for contract in contracts) == strict


def test_the_recordings_of_every_emitter_pass(learned):
    assert learned([decode_traces(line, "json").spans for line in lines("*.jsonl.gz")], strict=True)


@pytest.mark.slow
def test_the_command(cli, db, tmp_path):
    out = tmp_path / "new" / "learned.yaml"
    with writing(db) as connection:
        landing.add(connection, flat([refund(), refund(), agent_run("get_order", intent="status")]))

    done = cli("learn", "--out", out, "--min-runs", 2, "--read-only", "send_*")
    assert (done.returncode, done.stdout.partition(" to ")[0]) == (0, "Wrote 1 contract from 2 runs")
    assert "below --min-runs for their agent and intent: 1 run" in done.stderr
    assert load_contracts(out).contracts[0].max_calls == {"issue_refund": 1}
    assert cli("lint", out, "--strict").returncode == 0

    first = out.read_text()
    for flags, status, reason in [
        (["--out", out], 2, "--force"),
        (["--out", db, "--force"], 2, "is the store"),
        (["--out", tmp_path], 2, "is a folder"),
        (["--out", out / "x.yaml"], 2, "cannot write"),
        (["--out", out, "--force", "--read-only", "get_ordr"], 2, "did you mean 'get_order'"),
        (["--read-only", "get_order", "--side-effect", "get_order"], 2, "both"),
        (["--out", out, "--force", "--service", "another"], 3, "no run to learn from"),
    ]:
        done = cli("learn", *flags)
        assert (done.returncode, reason in done.stderr, out.read_text()) == (status, True, first), done.stderr

    assert cli("learn", "--out", out, "--force", "--strict").returncode == 0
    assert cli("learn", "--strict").stdout == out.read_text() != first
    assert list(out.parent.iterdir()) == [out]
    summary = json.loads(cli("check", out, "--format", "json").stdout)["summary"]
    assert (summary["fail"], summary["unknown"], summary["unmatched"]) == (0, 0, 0)
