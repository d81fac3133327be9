"""Waivers: what they cover, what they never cover, and how that is told."""

import json
from datetime import timedelta
from xml.etree import ElementTree

import pytest

import otel_toolcheck as toolcheck
from otel_toolcheck import Guard, ToolcheckError, times
from otel_toolcheck.checking.judging import judge
from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.checking.results import result_batches, summarise
from otel_toolcheck.checking.waiving import runs_to_waive
from otel_toolcheck.errors import Exit
from otel_toolcheck.report.junit import check_junit
from otel_toolcheck.report.markdown import check_markdown
from otel_toolcheck.report.verdicts import json_pieces, report_text
from otel_toolcheck.rules.waivers import waiver_lines
from otel_toolcheck.store.inbox import Inbox
from tests.contracts.support import judged, written
from tests.testing.support import code_blocks
from tests.traces import START_NS, Call, agent_run

BARRED = {"name": "c", "forbidden": ["wipe", "drop"]}


def waivers(*entries):
    return {"waivers": [{"reason": "a test", **entry} for entry in entries]}


def reported(connection, *sources, health=False):
    contracts = load_contracts(*sources)
    judge(connection, contracts, health=health, ended=True)
    return summarise(connection, contracts)


def in_trace(trace_id, *turns, second=0):
    spans = agent_run(*turns, start_ns=START_NS + second * 10**9)
    for span in spans:
        span.trace_id = trace_id
    return spans


def test_a_waived_failure_is_listed_in_every_format_and_fails_no_gate(store):
    connection = store(written("wipe"), written("look"))
    report = reported(
        connection,
        BARRED,
        waivers(
            {"contract": "c", "cause": "forbidden tool wipe *", "reason": "a <b>drill</b>"},
            {"cause": "*", "until": "2020-01-01"},
            {"contract": "cc", "cause": "*"},
        ),
    )
    assert report.summary == {"pass": 1, "fail": 0, "unknown": 0, "waived": 1, "unmatched": 0}
    assert report.exit_status == Exit.PASSED
    document = json.loads("".join(json_pieces(report, result_batches(connection))))
    [result] = document["results"]
    assert (result["verdict"], result["findings"][0]["reason"]) == ("waived", "a <b>drill</b>")
    assert document["contracts"] == [{"name": "c", "pass": 1, "fail": 0, "unknown": 0, "waived": 1}]
    assert [each["status"] for each in document["waivers"]] == ["used", "expired", "unmatched"]
    assert document["notes"] == [
        "the given contracts: waivers[1]: the waiver expired after 2020-01-01",
        "the given contracts: waivers[2]: the waiver matches no failure in these runs: "
        "no contract is named 'cc'; did you mean 'c'?",
    ]
    junit = "".join(ElementTree.fromstring(check_junit(report)).itertext())
    for text in (report_text(report), check_markdown(report), junit):
        assert all(part in text for part in ("WAIVED", "1 waived", "a <b>drill</b>", *document["notes"])), text


def test_without_waivers_the_json_has_no_new_key(store):
    connection = store(written("wipe"))
    text = "".join(json_pieces(reported(connection, BARRED), result_batches(connection)))
    assert "waive" not in text
    assert "reason" not in text


def test_other_findings_still_fail_and_missing_data_stays_unknown(store):
    runs = written("wipe → drop"), written("wipe → look → …"), written("look → look → …"), written("wipe")
    contracts = BARRED, {"name": "few", "max_tool_calls": 1}
    found = judged(store(*runs), *contracts, waivers({"cause": "*wipe*"}, {"contract": "few", "cause": "*"}))
    verdicts = {(each.trace_id, each.contract): [each.verdict, *(f.verdict for f in each.findings)] for each in found}
    assert [[verdicts[run[0].trace_id, name] for name in ("c", "few")] for run in runs] == [
        [["fail", "fail", "waived"], ["waived", "waived"]],
        [["unknown", "unknown", "waived"], ["unknown", "unknown", "waived"]],
        [["unknown", "unknown"], ["unknown", "unknown", "waived"]],
        [["waived", "waived"], ["pass"]],
    ]
    report = reported(store(*runs), BARRED, waivers({"run": runs[2][0].trace_id}))
    assert report.waivers[0].hint == "the verdict is unknown, which cannot be waived"


@pytest.mark.slow
def test_health_can_be_waived_but_an_incomplete_run_is_still_not_judged(store):
    sources = {"health": {"tool_error": "error"}}, waivers({"contract": "health", "cause": "risk failed*"})
    assert reported(store(written("risk fails")), *sources, health=True).summary["waived"] == 1
    assert reported(store(written("risk fails → look → …")), *sources, health=True).exit_status == Exit.NOT_JUDGED


@pytest.mark.slow
def test_every_way_to_name_a_run(store, tmp_path):
    numbers = ["123456789012", "1234567890e1", "000000000012", "12e456789012"]
    shared, twin = "abcdef12" * 4, "f" * 31
    runs = [in_trace(start.ljust(32, "a"), "wipe", second=at) for at, start in enumerate(numbers)]
    runs += [in_trace(shared, "wipe", second=at) for at in (10, 11)]
    runs += [in_trace(f"{twin}{at}", "wipe", second=20 + at) for at in (0, 1)]
    connection, file = store(*runs), tmp_path / "waivers.yaml"
    ids = [result.run_id for result in judged(connection, BARRED)]
    assert runs_to_waive(connection, shared, "c", "forbidden tool wipe was called") == [shared]

    def waived(*given):
        file.write_text("waivers:\n" + "".join(f"  - {{run: {each}, reason: a test}}\n" for each in given))
        return [ids.index(result.run_id) for result in judged(connection, BARRED, file) if result.verdict == "waived"]

    assert waived(*numbers, shared[:12].upper(), ids[7]) == [0, 1, 2, 3, 4, 7]
    assert waived(shared) == waived("abcdef12-abcd-ef12-abcd-ef12abcdef12") == [4]
    assert waived(ids[5]) == waived(shared[:12] + ids[5][32:]) == [5]
    assert waived(twin[:12]) == []
    assert reported(connection, BARRED, file).waiver_notes == [
        f"{file}:2:5: the waiver matches no failure in these runs: "
        "several runs have an id that starts so; give the whole id"
    ]


@pytest.mark.slow
def test_a_waiver_holds_through_its_last_day(store):
    today = times.now().date()
    untils = [today + timedelta(days=1), f"{today}", f"{today - timedelta(days=1)}", f"{today}T00:00:00+00:01"]
    report = reported(store(written("wipe")), BARRED, waivers(*({"cause": "*", "until": each} for each in untils)))
    assert [use.status for use in report.waivers] == ["used", "used", "expired", "expired"]
    assert not reported(store(written("wipe")), BARRED, waivers({"cause": "*", "until": untils[2]})).ok


CONVERSATION_RULES = {
    "forbidden": ["pay"],
    "allowed": ["look"],
    "max_calls": {"pay": 0},
    "args": {"pay": {"required": ["to"]}},
    "results": {"pay": {"type": "string"}},
    "bindings": {"pay": "billing.pay"},
    "conditions": [{"tool": "pay", "must": "args.n > 9"}],
    "order": [{"tool": "pay", "after": "verify"}],
    "limits": [{"tool": "pay", "max": 0}],
    "provenance": [{"tool": "pay", "arg": "n", "from": ["verify"]}],
}


@pytest.mark.slow
def test_in_a_conversation_the_run_is_the_one_that_holds_the_offending_call(store, tmp_path):
    (tmp_path / "own.sql").write_text("SELECT run_id FROM tool_calls WHERE name = 'pay'")
    rules = CONVERSATION_RULES | {"sql": [tmp_path / "own.sql"]}
    contracts = [{"name": key, "scope": "conversation", key: value} for key, value in rules.items()]
    pay = Call("pay", {"n": 7}, result={"ok": 1}, attributes={"code.function.name": "other"})
    turns = [["look"], [pay], [], ["look", pay], ["look"]]
    runs = [agent_run(*own, conversation="talk", start_ns=START_NS + at * 10**9) for at, own in enumerate(turns)]
    connection, ids = store(*runs), [run[0].trace_id for run in runs]

    report = reported(connection, contracts, waivers(*({"run": ids[at]} for at in (0, 1, 2, 4))))
    assert [tally.failed for tally in report.contracts] == [1] * len(rules)
    assert [use.status for use in report.waivers] == ["unmatched", "used", "unmatched", "unmatched"]
    assert report.waivers[3].hint == f"the failure of its conversation is in the run {min(ids[1], ids[3])}"
    for group in report.groups:
        assert runs_to_waive(connection, ids[4], group.contract, group.cause) == [ids[1], ids[3]], group.contract

    report = reported(connection, contracts, waivers({"run": ids[1]}, {"run": ids[3]}))
    assert [tally.waived for tally in report.contracts] == [1] * len(rules)

    whole = {"name": "whole", "scope": "conversation", "max_tool_calls": 3, "required": ["verify"]}
    groups = reported(connection, whole).groups
    assert {group.rules[0]: runs_to_waive(connection, ids[4], "whole", group.cause) for group in groups} == {
        "max_tool_calls": ids[3:],
        "required": ids[4:],
    }


def test_the_lines_to_paste_match_their_own_cause_and_no_other(store, tmp_path):
    odd = ["a*", "a\\*", "a\"b'", "a\nb: #c", "a%", "a_", "a\\", "a[masked]", "a\xa0\u2028\x85\x7f\t😀", "a\x00"]
    names = [*odd, "ab", "a\\b", "sk-" + "aB3" * 12]
    connection, contract = store(agent_run([Call(name) for name in names])), {"name": 'it\'s "c"', "allowed": []}
    causes = [finding.cause for finding in judged(connection, contract)[0].findings]
    assert len(causes) == len(names)
    for half in (causes[::2], causes[1::2]):
        for number, cause in enumerate(half):
            (tmp_path / f"{number}.yaml").write_text(waiver_lines(contract["name"], cause))
        [result] = judged(connection, contract, [tmp_path / f"{number}.yaml" for number in range(len(half))])
        assert [finding.cause for finding in result.findings if finding.verdict == "waived"] == half


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ("{run: 3e289017c0de}", "2:5: waivers[0]: the key 'reason' is missing"),
        ("{run: 3e289017c0de, reason: ' '}", "2:25: waivers[0].reason: it is empty"),
        ("{contract: c, reason: x}", "2:5: waivers[0]: a waiver needs a run or a cause"),
        ("{run: 3e28, reason: x}", "2:6: waivers[0].run: '3e28' is not the id of a run"),
        ("{run: , cause: a, reason: x}", "2:6: waivers[0].run: it has no value"),
        ("{run: [3e289017c0de], reason: x}", "2:6: waivers[0].run: expected text, got a list"),
        ("{cause: '', reason: x}", "2:6: waivers[0].cause: it is empty"),
        ("{cause: a, reason: x, until: 7d}", "2:27: waivers[0].until: '7d' is not a date"),
        ("{cause: a, reason: x, until: 2027-02-30}", "2:27: waivers[0].until: '2027-02-30' is not a date"),
        ("{cause: a, reason: x, untill: 2027-01-30}", "2:27: waivers[0].untill: unknown key; did you mean 'until'?"),
    ],
)
def test_a_bad_waiver_is_refused_with_its_place(tmp_path, entry, problem):
    (file := tmp_path / "w.yaml").write_text(f"waivers:\n  - {entry}\n")
    with pytest.raises(ToolcheckError) as refused:
        load_contracts(file)
    assert str(refused.value).startswith(f"{file}:{problem}")


def test_the_guard_loads_waivers_and_ignores_them():
    assert Guard(BARRED, waivers({"cause": "*"})).decide("wipe", {}, messages=[]).action == "block"


@pytest.mark.slow
def test_the_documented_file_in_lint_replay_and_after_forget(cli, db, tmp_path):
    [documented] = code_blocks("docs/waivers.md", "yaml")
    (file := tmp_path / "w.yaml").write_text(documented.replace("2027", "2999"))
    (contracts := tmp_path / "c.yaml").write_text("contracts: [{name: refunds, forbidden: [refund]}]")
    assert cli("lint", file, "--strict").returncode == 0
    trace_id = "3e289017c0de".ljust(32, "1")
    Inbox(db).add(in_trace(trace_id, "refund") + written("score_risk fails"))
    assert toolcheck.check(db, contracts, file).summary["waived"] == 2
    assert cli("lint", contracts, file, "--strict").returncode == 0
    assert cli("replay", contracts, file).stdout == cli("replay", contracts).stdout

    assert cli("forget", "--run", trace_id, "--yes").returncode == 0
    note = f"{file}:2:5: the waiver matches no failure in these runs"
    for command in ("check", "lint"):
        done = cli(command, contracts, file)
        assert (done.returncode, note in done.stdout) == (0, True), done.stdout
