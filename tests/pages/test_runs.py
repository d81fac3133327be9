"""The pages of a store that nothing watches."""

from pathlib import Path
from urllib.parse import urlencode

import pytest

from otel_toolcheck.pages import verdicts
from otel_toolcheck.pages.site import Site
from otel_toolcheck.store.access import reading
from tests.pages.support import HOSTILE, MINUTE, Document, land, text, visit
from tests.traces import START_NS, Call, Trace, agent_run


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", "hostile nameless blind swapped parallel skipped rebound good"),
        ("service=shop&intent=book&agent=&verdict=", "blind skipped rebound good"),
        ("service=(none)&agent=(none)", "nameless"),
        ("verdict=fail", "swapped skipped"),
        ("verdict=warning", "hostile parallel"),
        ("verdict=unknown", "blind"),
        ("verdict=pass", "nameless rebound good"),
        ("contract=health&verdict=pass&intent=book", "skipped rebound good"),
        ("contract=booking", "blind skipped rebound good"),
        ("tool=get_quote", "rebound good"),
        ("step=1&to=book_room", "skipped"),
        ("step=1&from=get_quote&to=book_room", "rebound good"),
        ("step=1&from=look&to=mail", ""),
        ("step=1&from=mail", "parallel"),
        ("since=2026-09-01T00:02Z&until=2026-09-01T00:04Z", "parallel skipped"),
        ("last=90s", "hostile nameless"),
        (urlencode({"tool": "' OR true --"}), ""),
    ],
)
def test_the_filter_in_the_address_chooses_the_runs(shop, query, expected):
    assert shop.names(shop.get(f"/runs?{query}")) == expected.split()


def test_the_overview_judges_on_the_spot_and_says_how_to_schedule_checks(shop):
    page = shop.get("/?service=shop")
    assert page.texts(".totals") == ["runs 6 pass 2 33% fail 2 33% warning 1 17% unknown 1 17%"]
    assert "start the server with --config FILE" in page.texts(".notice")[0]
    assert [row[0] for row in page.rows()] == ["✕ fail", "✕ fail", "! warning", "? unknown"]


def test_runs_beyond_those_judged_on_the_spot_are_not_called_passed(shop, monkeypatch):
    monkeypatch.setattr(verdicts, "JUDGED_ON_THE_SPOT", 2)
    page = shop.get("/?service=shop")
    assert page.texts(".totals") == ["runs 6 pass at least 0 fail at least 1 50% unknown at least 1 50% not judged 4"]
    assert "left out 4 runs" in page.text


def test_a_contract_shows_its_rules_and_one_that_matched_nothing_is_listed(shop):
    listed = shop.get("/contracts")
    assert ["idle", "no run was judged by it"] in [row[1:3] for row in listed.rows()]
    page = listed.follow("booking")
    assert page.texts("pre") == ["service: [shop] intent: [book]", "[get_quote, book_room]"]
    assert "Nobody books without a price." in page.text
    assert page.rows()[0][1] == "expected tool get_quote, got book_room (step 1)"


def test_a_failed_run_is_aligned_with_its_contract(shop):
    assert shop.get("/runs/{skipped}").rows("table.aligned") == [
        ["1", "get_quote", "–", "✕ missing first difference"],  # noqa: RUF001
        ["2", "book_room", "book_room", "✓"],
    ]


def test_a_run_shows_request_call_function_tokens_and_cost(shop):
    page = shop.get("/runs/" + shop.ids["good"][:12])
    request, call, ran = map(text, page.all(".exchange")[0])
    assert (request, call) == ('Requested get_quote room "A"', "Called get_quote as requested")
    assert ran == "Ran 5 ms shop.get_quote() Returned price 64"
    assert "Tokens 300 in · 60 out Cost $0.0090" in page.text


def test_the_cost_is_not_known_while_any_call_has_no_price(shop):
    assert "Cost not known" in shop.get("/runs/{hostile}").text


def test_parallel_calls_share_a_row_and_an_error_is_named(shop):
    page = shop.get("/runs/{parallel}")
    (together,) = page.all(".exchanges.parallel")
    assert [text(page.all(".tool", exchange)[0]) for exchange in together] == ["look", "pay"]
    assert "✕ Failed" in text(together[1])


def test_a_call_that_differs_from_its_request_is_marked(shop):
    page = shop.get("/runs/{swapped}")
    assert page.texts("div.differs") == ["amount 500"]
    assert "Not as requested: other arguments ran" in page.text


def test_an_unknown_run_says_why_and_what_would_record_it(shop):
    page = shop.get("/runs/{blind}")
    assert page.texts("h1")[0].endswith("? unknown")
    assert "Its requests were not recorded. To record them: turn on the emitter's content" in page.text


def test_the_trace_link_is_filled_in(shop):
    link = next(link for link in shop.get("/runs/{good}").all("a") if "Open the trace" in text(link))
    query = f'q={{"id":"{shop.ids["good"]}"}}&from=1788220800010&to=1788220800066'
    assert link.get("href") == f"https://traces.example/?{query}"


def test_two_runs_show_a_missing_step_another_function_and_the_release(shop):
    page = shop.get("/runs/{skipped}").follow("Compare with a usual run")
    assert shop.names(page)[:2] == ["rebound", "skipped"]
    assert [row[0] for row in page.rows()[:2]] == ["✕ only in A first difference", "same"]
    assert ["Release ≠", "1", "2"] in page.rows()
    assert shop.get("/compare?a={good}&b={rebound}").rows()[0][0] == "✕ another function first difference"


@pytest.mark.parametrize(
    ("old", "new", "on_the_page", "in_the_terminal"),
    [
        ({}, {"error": True}, "✕ one failed first difference", "failed, where it did not"),
        ({"error": True}, {}, "✕ one failed first difference", "did not fail, where it did"),
        ({"error": True}, {"error": True}, "same", "The runs agree."),
        ({"args": {"a": 1, "b": 2}}, {"args": {"b": 2, "a": 1}}, "same", "The runs agree."),
        ({"args": {"a": 1}}, {"args": {"a": 2}}, "other arguments", "a: 1 → 2"),
    ],
)
@pytest.mark.slow
def test_the_page_and_the_diff_command_agree(cli, db, old, new, on_the_page, in_the_terminal):
    runs = [agent_run(Call("charge", **call)) for call in (old, new)]
    land(db, *runs)
    a, b = (spans[0].trace_id for spans in runs)
    assert visit(Site(db), f"/compare?a={a}&b={b}").rows()[0][0] == on_the_page
    done = cli("diff", a, b, "--tolerance", 1)
    assert in_the_terminal in done.stdout
    assert done.returncode == (0 if on_the_page == "same" else 1)


def test_hostile_text_stays_text_on_every_page_that_shows_it(shop):
    own = urlencode({"service": HOSTILE, "last": "1h"})
    tool = urlencode({"tool": HOSTILE})
    addresses = ["/", "/contract", f"/paths?{own}", f"/paths?{own}&{tool}", f"/runs?{tool}", "/runs/{hostile}"]
    for address in [*addresses, "/compare?a={hostile}&b={good}", f"/runs?{urlencode({'since': HOSTILE})}"]:
        page = shop.get(address)
        page.assert_inert()
        assert "</title></text></svg>" in page.text, address
    run = shop.get("/runs/{hostile}")
    assert HOSTILE in run.texts(".tool")
    assert "evil\\u202egnp.exe" in run.texts(".tool")


def test_an_edge_between_hostile_names_leads_to_its_run(shop):
    page = shop.get(f"/paths?{urlencode({'service': HOSTILE, 'last': '1h'})}")
    assert [shop.names(page.follow(edge)) for edge in page.all("a.edge")] == [["hostile"]] * 4


@pytest.mark.parametrize(
    ("address", "status", "said"),
    [
        ("/sql?query=SELECT+1", 404, "there is no page at /sql"),
        ("/runs/ffffffffffff", 404, "no run has an id that starts with"),
        ("/alerts/one", 404, "there is no alert one"),
        ("/contract?name=nope", 404, "no contract is named 'nope'"),
        ("/compare?a={good}", 400, "name two runs"),
        ("/?since=yesterday", 400, "since: 'yesterday' is not a time"),
        ("/?since=2026-09-02&until=2026-09-01", 400, "is not before until"),
        ("/?last=soon", 400, "last: 'soon' is not a duration"),
        ("/runs?verdict=fine", 400, "verdict: 'fine' is not one of"),
        ("/runs?before=2026-09-01~x", 400, "is not a place in the list"),
        ("/paths?baseline_since=2027-01-01", 400, "is not before baseline_until"),
        ("/?since=0001-01-01&until=9999-12-31", 200, "Commonest findings"),
        ("/?until=0001-01-01&last=99999w", 200, "No run fits"),
        ("/paths?agent=nobody", 200, "No whole run"),
    ],
)
def test_an_odd_address_gets_a_page_that_explains(shop, address, status, said):
    page = shop.get(address)
    assert page.status == status
    assert said in page.text


def test_an_empty_store_shows_how_to_send_the_first_span(db):
    land(db)
    assert (
        'toolcheck.instrument(endpoint="https://checks.example")'
        in Document(Site(db).get("/", {}, "https://checks.example")[1]).text
    )
    trace = Trace()
    trace.span("GET /")
    land(db, trace.spans)
    assert "1 span arrived, but none is of a model" in visit(Site(db), "/runs").text


def test_a_huge_run_and_a_wrong_clock_leave_the_pages_usable(db):
    huge = agent_run([Call("step", {"text": "x" * 20_000 if n == 0 else n}) for n in range(320)])
    land(db, huge, agent_run("late", start_ns=START_NS + 100 * 365 * 24 * 60 * MINUTE))
    page = visit(Site(db), "/runs")
    assert page.run_ids() == [huge[0].trace_id]
    run = page.follow(page.all("a.id")[0])
    assert len(run.all(".exchange")) == 300
    assert "A long run is cut here" in run.text
    assert "x" * 10_001 not in run.text


@pytest.mark.slow
def test_each_emitters_runs_can_be_shown(cli, db):
    cli("import", *sorted((Path(__file__).parents[1] / "data" / "emitters").glob("*.jsonl.gz")))
    cli("watch", "--once")
    with reading(db) as connection:
        longest = (
            "SELECT arg_max(run_id, llm_calls), max(llm_calls) FROM runs GROUP BY emitters, calls_recorded, paused"
        )
        runs = connection.execute(longest).fetchall()
    assert len(runs) > 20
    site = Site(db)
    for run_id, turns in runs:
        page = visit(site, f"/runs/{run_id}")
        assert len([heading for heading in page.texts("h3") if heading.startswith("Turn")]) == turns
        assert "None" not in page.texts("h3") + page.texts("dd")
    assert [visit(site, address).status for address in ("/?last=all", "/paths", "/runs", "/contract")] == [200] * 4


def test_a_contract_with_no_sequence_aligns_no_steps(shop, tmp_path):
    contracts = tmp_path / "contracts.yaml"
    contracts.write_text("contracts: [{name: safe, forbidden: [mail]}, {name: brief, max_tool_calls: 9}]")
    page = visit(Site(shop.db, [contracts]), f"/runs/{shop.ids['parallel']}")
    assert "forbidden tool mail was called" in page.text
    assert not page.all("table.aligned")
