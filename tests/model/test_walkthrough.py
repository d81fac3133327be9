"""The example in queries/README.md is true."""

import re

from otel_toolcheck.sql import QUERIES
from otel_toolcheck.store import landing
from otel_toolcheck.store.access import in_memory
from tests.traces import Call, Trace, reply, result, user


def example_spans():
    trace, history = Trace(), [user("Refund my order")]
    calls = [Call("find_order", result=17, id="a"), Call("refund", result=True, id="b")]
    agent = trace.agent("desk")
    trace.chat(trace.chat(agent, calls, history), calls, history, scope="second")
    trace.tool(agent, calls[1])
    trace.chat(agent, [], [*history, reply(calls), *map(result, calls)])
    return trace.spans


def as_markdown(connection, sql):
    rows = connection.execute(sql).fetchall()
    names = [column[0] for column in connection.description]
    lines = [names, ["---"] * len(names), *(["NULL" if cell is None else str(cell) for cell in row] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def results_of(queries):
    """The last query reads the stored tables. The others read the temporary ones, as the last step finds them."""
    found = []
    with in_memory() as connection:

        def between_steps():
            if connection.execute("FROM duckdb_tables() WHERE temporary AND table_name = 'calls'").fetchall():
                found.extend(as_markdown(connection, sql) for sql in queries[:-1])

        landing.add_prepared(connection, landing.begin().add(example_spans()), between_steps)
        return [*found, as_markdown(connection, queries[-1])]


def test_each_query_gives_the_table_under_it():
    text = (QUERIES / "README.md").read_text(encoding="utf-8")
    queries, tables = zip(*re.findall(r"```sql\n([^`]+)```\n\n((?:\|.*\n)*)", text), strict=True)
    assert results_of(queries) == list(tables)
