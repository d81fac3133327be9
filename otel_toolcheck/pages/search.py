"""The results of the search box."""

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.pages import verdicts
from otel_toolcheck.pages.listing import PAGE_SIZE
from otel_toolcheck.pages.visit import Page, Visit
from otel_toolcheck.store.rows import dicts, scalar
from otel_toolcheck.store.runs import masked_row
from otel_toolcheck.store.search import search
from otel_toolcheck.store.selection import Selection

# An id comes before a text that mentions it. The rows are read last, and only for one page.
_ONE_PAGE = """
WITH shown AS MATERIALIZED (
    SELECT runs.rowid AS run_row, is_sure, start_time FROM search_matches JOIN runs USING (run_id)
    ORDER BY is_sure DESC, start_time DESC, run_row DESC LIMIT $most OFFSET $skipped
)
SELECT runs.* FROM runs JOIN shown ON runs.rowid = run_row ORDER BY is_sure DESC, runs.start_time DESC, run_row DESC
"""


def results(visit: Visit) -> Page:
    connection, text = visit.connection, visit.asked.get("q", "").strip()
    if not text:
        return Page("search", {"searched": ""})
    given = visit.asked.get("page", "1")
    if not (given.isascii() and given.isdigit() and len(given) < 10 and (page := int(given))):
        raise ToolcheckError(f"page: {given!r} is not a page's number")
    skipped = (page - 1) * PAGE_SIZE
    found = search(connection, text, Selection(), always_text="text" in visit.asked)
    total = scalar(connection, "SELECT count(*) FROM search_matches")
    runs = list(map(masked_row, dicts(connection, _ONE_PAGE, {"most": PAGE_SIZE, "skipped": skipped})))
    context = {
        "searched": text,
        "total": total,
        "page": page,
        "skipped": skipped,
        "runs": runs,
        "matches": found.matches([run["run_id"] for run in runs]),
        "only_ids": found.only_ids,
        "unrecorded": [] if total else found.unrecorded(),
    }
    return Page("search", context | {"verdicts": verdicts.of_runs(connection, visit.contracts, runs)})
