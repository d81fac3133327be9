"""The graph, and the marks on a trend."""

import itertools
import random

import pytest

from otel_toolcheck.pages import transitions
from otel_toolcheck.pages.site import Site
from tests.pages.support import MINUTE, land, text, visit
from tests.traces import START_NS, Trace, agent_run

WINDOW = "/paths?service=many&since=2026-09-01T10:00Z"


def run(minute, *tools, service="many", resource=None, model=None):
    trace = Trace(service, START_NS + minute * MINUTE, resource)
    root = trace.agent()
    if model:
        trace.chat(root, None, attributes={"gen_ai.request.model": model})
    for tool in tools:
        trace.span(f"execute_tool {tool}", {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}, root)
    return trace.spans


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Sixty tools. The window repeats the baseline, but for one step that has replaced another."""
    rng, db = random.Random(1), tmp_path_factory.mktemp("many") / "traces.duckdb"
    paths = [[f"a_tool_with_a_long_name_{rng.randrange(60)}" for _ in range(3)] for _ in range(160)]
    land(
        db,
        *(run(minute + n, *path) for minute in (0, 600) for n, path in enumerate(paths)),
        *(run(n, "login", "check", "pay", "check", "pay") for n in range(40)),
        *(run(600 + n, "login", "pay") for n in range(40)),
        *(run(n * 5, "x", service="back", resource={"service.version": "121"[n // 20]}) for n in range(60)),
        *(run(n * 5, "x", service="mixed", model="new" if n >= 40 else "ab"[n % 2]) for n in range(60)),
        *(run(n, "x", service=f"small-{n}") for n in range(2)),
    )
    return Site(db)


def test_only_what_changed_stands_out_and_a_run_counts_once(site):
    page = visit(site, WINDOW)
    assert sorted(row for row in page.rows("table.shares") if row[1]) == [
        ["check", "▼ gone", "20%", "0%"],
        ["check → pay", "▼ gone", "20%", "0%"],
        ["login → check", "▼ gone", "20%", "0%"],
        ["login → pay", "▲ new", "0%", "20%"],
        ["pay → check", "▼ gone", "20%", "0%"],
    ]
    assert len(page.all("a.edge.up")) + len(page.all("a.edge.down")) == 4


@pytest.mark.parametrize("focus", ["", "a_tool_with_a_long_name_7"])
def test_sixty_tools_are_drawn_with_no_box_over_another(site, focus):
    page = visit(site, f"{WINDOW}&tool={focus}")
    shapes = [shape.find("rect") for shape in page.all("a.node") + page.all("a.edge")]
    boxes = [[float(shape.get(key)) for key in ("x", "y", "width", "height")] for shape in shapes]
    assert 3 < len(page.all("a.node")) <= 12
    for (x, y, width, height), (left, top, other_width, other_height) in itertools.combinations(boxes, 2):
        assert x + width <= left or left + other_width <= x or y + height <= top or top + other_height <= y
    assert all(focus in text(edge.find("title")) for edge in page.all("a.edge"))


def test_a_step_that_is_gone_leads_to_the_baselines_runs(site):
    page = visit(site, WINDOW)
    assert "40 runs" in page.follow(page.all("a.edge.down")[0]).texts("h2")


def test_a_large_side_is_sampled_and_says_so(site, monkeypatch):
    monkeypatch.setattr(transitions, "SAMPLE", 100)
    page = visit(site, WINDOW)
    assert "even sample" in page.text
    assert 10 < float(next(row for row in page.rows() if row[0] == "login → pay")[-1].rstrip("%")) < 30


def test_an_incomplete_run_is_no_skipped_step(db):

    whole, cut = agent_run("quote", "book"), agent_run("quote", "book", start_ns=START_NS + MINUTE)
    land(db, whole, [cut[0], *cut[3:]])
    page = visit(Site(db), "/paths?last=1h")
    assert {row[0] for row in page.rows()} == {"start → quote", "quote → book", "book → end", "quote", "book"}
    assert "Left out as incomplete or not recorded: 1 run" in page.text


def test_a_rollback_is_marked_and_a_steady_mix_of_models_is_not(site):
    def marks(service):
        page = visit(site, f"/?service={service}&until=2026-09-01T05:00Z")
        return [text(item).split()[1:5] for item in page.all("ul.changes")[0]]

    assert marks("back") == [["release", "1", "→", "2"], ["release", "2", "→", "1"]]
    assert marks("mixed") == [["model", "b", "→", "new"]]


def test_many_agents_get_a_row_each(site):
    page = visit(site, "/")
    assert "5 agents" in page.texts("h2")
    assert page.follow("small-1").texts(".totals")[0].startswith("runs 1 ")
