"""The pages' counts are those of `toolcheck check`, and each is the length of the list that it links to."""

import random
import re
import time
from collections import Counter
from datetime import timedelta
from urllib.parse import urlencode

import pytest
import yaml

import otel_toolcheck as toolcheck
from otel_toolcheck import times
from otel_toolcheck.pages import verdicts
from otel_toolcheck.pages.site import Site
from otel_toolcheck.store.access import reading
from otel_toolcheck.store.selection import ENVIRONMENT, SELECTED, Selection
from tests.pages.support import MINUTE, land, text, visit, watch
from tests.traces import Call, agent_run

TOOLS = ["look", "verify", "pay", "wipe"]
WORST_LAST = ["pass", "waived", "unknown", "warning", "fail"]


class World:
    """A random store of the last ten hours, its contracts, and the spans that are still to come."""

    def __init__(self, db, seed):
        self.db, self.file, self.rng, self.late = db, db.with_name("contracts.yaml"), random.Random(seed), []
        self.now = time.time_ns()
        self.arrive(30, 600, 40)
        self.write_contracts()

    def arrive(self, number, earliest, latest):
        """Land runs that started between so many minutes ago. Some lack a span."""
        rng, runs = self.rng, []
        for _ in range(number):
            resource = {ENVIRONMENT: rng.choice(["prod", "prod", "staging", None]), "tier": rng.choice("ab")}
            spans = agent_run(
                *(Call(rng.choice(TOOLS), error=rng.random() < 0.1) for _ in range(rng.randint(1, 3))),
                agent=rng.choice(["desk", "clerk"]),
                intent=rng.choice(["book", "refund", None]),
                conversation=rng.choice([None, *"abcdefg"]),
                start_ns=self.now - int(rng.uniform(latest, earliest) * MINUTE),
                resource={key: value for key, value in resource.items() if value},
            )
            if rng.random() < 0.25:
                self.late.append(spans.pop(rng.randrange(len(spans))))
            runs.append(spans)
        land(self.db, *runs)

    def write_contracts(self):
        rng = self.rng
        self.contracts = [
            {"name": "safe", "forbidden": [rng.choice(TOOLS)]},
            {"name": "brief", "severity": "warning", "when": {"intent": "book"}, "max_tool_calls": rng.randint(1, 2)},
            {"name": "talk", "scope": "conversation", "required": ["verify"], "max_tool_calls": rng.randint(5, 8)},
            {"name": "rate", "limits": [{"tool": "pay", "max": 2, "per": "intent", "within": "2h"}]},
        ]
        self.waivers = [{"contract": "safe", "run": run_id, "reason": "a test"} for run_id in self.run_ids()[:10]]
        self.save()

    def save(self):
        self.file.write_text(yaml.safe_dump({"contracts": self.contracts, "waivers": self.waivers}))

    def watch(self, now=None, **config):
        watch(self.db, self.file, now=now, **config)

    def run_ids(self, **chosen):
        with reading(self.db) as connection:
            statement = f"SELECT run_id FROM runs WHERE {SELECTED} ORDER BY start_time"
            selection = Selection.parse(
                chosen.pop("service", None), chosen.pop("since", None), chosen.pop("until", None), **chosen
            )
            return [run_id for (run_id,) in connection.execute(statement, selection.parameters()).fetchall()]

    def filter(self):
        rng, now = self.rng, times.from_ns(self.now)
        choices = {
            "agent": rng.choice(["desk", "clerk"]),
            "intent": rng.choice(["book", "(none)"]),
            "where": rng.choice(
                [[f"{ENVIRONMENT}=prod"], ["tier=a"], [f"{ENVIRONMENT}=staging", f"{ENVIRONMENT}=(none)"]]
            ),
            "since": times.iso(now - timedelta(minutes=rng.randint(350, 500))),
            "until": times.iso(now - timedelta(minutes=rng.randint(100, 200))),
        }
        return dict(rng.sample(sorted(choices.items()), rng.randint(1, 2)))


def no_watch(world):
    pass


def a_watch_with_no_config(world):
    watch(world.db)


def a_watch_with_the_config(world):
    world.watch()


def an_edited_contract_and_waiver(world):
    world.watch()
    world.contracts[2]["max_tool_calls"] = 2
    world.waivers.pop()
    world.waivers.append({"contract": "brief", "cause": "*", "reason": "known"})
    world.save()


def late_spans_and_unsettled_runs(world):
    world.arrive(4, 3, 1)
    world.watch()
    land(world.db, world.late[::2])
    world.arrive(3, 600, 1)


def a_filtered_watch(world):
    world.watch(where={ENVIRONMENT: "prod"})


def an_old_watch(world):
    """Conversations have ended since, and runs have settled."""
    world.watch(times.from_ns(world.now) - timedelta(hours=2))


def expired_verdicts(world):
    world.watch(times.now() + timedelta(seconds=5), keep="1s", settle="0")


HISTORIES = [
    no_watch,
    a_watch_with_no_config,
    a_watch_with_the_config,
    an_edited_contract_and_waiver,
    late_spans_and_unsettled_runs,
    a_filtered_watch,
    an_old_watch,
    expired_verdicts,
]


def checked(world, chosen):
    """By `check`: the count of each contract and status, and that of the selected runs at their worst status."""
    by_contract, by_run = Counter(), dict.fromkeys(world.run_ids(**chosen), -1)
    for result in toolcheck.check(world.db, world.file, passes=True, **chosen).results:
        is_error = any((finding.verdict, finding.severity) == ("fail", "error") for finding in result.findings)
        status = "warning" if result.verdict == "fail" and not is_error else result.verdict
        by_contract[result.contract, status] += 1
        if result.run_id in by_run:
            by_run[result.run_id] = max(by_run[result.run_id], WORST_LAST.index(status))
    return by_contract, Counter([*WORST_LAST, "not judged"][rank] for rank in by_run.values())


def number(element):
    return int(re.search(r"\d+", text(element))[0])


def by_contract(page):
    """The cells of the table of contracts, by contract and status."""
    rows = page.all("tr", page.all("tbody")[0])
    return {(text(row[1]), cell.get("data-label")): cell for row in rows for cell in row[4:]}


def by_run(page):
    """The counts of runs on each agent's card, with their statuses."""
    counts = [(text(each.find("dt")), each.find("dd")) for card in page.all(".totals") for each in card]
    return [(status, cell) for status, cell in counts if status != "runs"]


def linked_counts(contracts, overview):
    """Every count that leads to a list: its page, its number and its link."""
    cells = [(contracts, cell) for cell in by_contract(contracts).values()]
    cells += [(overview, cell) for _, cell in by_run(overview)]
    found = [(page, number(cell), cell.find("a")) for page, cell in cells if number(cell)]
    return found + [(overview, number(row[3]), row[1].find("a")) for row in overview.all("tbody")[-1]]


def columns(page):
    links = page.all("a", page.all(".chart")[0])
    return [(page, sum(map(int, re.findall(r"\d+", text(link).rpartition(": ")[2]))), link) for link in links]


def assert_lists_agree(counts):
    for page, count, link in counts:
        listed = page.follow(link)
        assert (number(listed.all("h2")[0]), len(listed.run_ids())) == (count, count), listed.address
        if "contract=" not in listed.address and (status := re.search(r"verdict=(\w+)", listed.address)):
            assert {badge.get("class") for badge in listed.all(".badge")} == {f"badge {status[1]}"}, listed.address


def assert_agree(world, chosen, links):
    site, query = Site(world.db, [world.file]), urlencode(chosen, doseq=True)
    contracts, overview = visit(site, f"/contracts?{query}"), visit(site, f"/?{query}")
    runs = Counter()
    for status, cell in by_run(overview):
        runs[status] += number(cell)
    shown = +Counter({key: number(cell) for key, cell in by_contract(contracts).items()}), +runs
    assert shown == checked(world, chosen), chosen
    assert "at least" not in contracts.text + overview.text
    if links:
        plotted = world.rng.choice(columns(contracts.follow("talk")) + columns(overview))
        assert_lists_agree([*world.rng.sample(linked_counts(contracts, overview), links), plotted])


def test_counts_are_checks_after_an_edit_and_late_spans(db):
    world = World(db, 0)
    an_edited_contract_and_waiver(world)
    land(db, world.late)
    assert_agree(world, world.filter(), 0)


@pytest.mark.slow
@pytest.mark.parametrize("history", HISTORIES)
def test_counts_are_checks_and_their_lists(db, history):
    world = World(db, history.__name__)
    history(world)
    assert_agree(world, {}, 0)
    assert_agree(world, world.filter(), 2)


@pytest.mark.slow
@pytest.mark.parametrize("history", [a_watch_with_no_config, a_filtered_watch])
def test_past_the_limit_every_count_says_at_least_and_is_its_lists(db, history, monkeypatch):
    monkeypatch.setattr(verdicts, "JUDGED_ON_THE_SPOT", 12)
    world = World(db, history.__name__)
    history(world)
    site, (whole, runs) = Site(db, [world.file]), checked(world, {})
    contracts, overview = visit(site, "/contracts"), visit(site, "/")
    cells, shown = by_contract(contracts), Counter()
    assert any(number(cell) < whole[key] for key, cell in cells.items())
    for key, cell in cells.items():
        assert number(cell) <= whole[key] if "at least" in text(cell) else number(cell) == whole[key]
    for status, cell in by_run(overview):
        shown[status] += number(cell)
    assert all(shown[status] <= runs[status] for status in WORST_LAST)
    for card in overview.texts(".totals"):
        assert card.count("at least") == ("not judged" in card) * len(re.findall("|".join(WORST_LAST), card))
    assert_lists_agree(world.rng.sample(linked_counts(contracts, overview), 3))
    assert visit(site, "/runs?verdict=fail").texts("h2")[0].startswith("at least")
