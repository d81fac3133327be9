"""The table: each row's figures, its target, and whether they meet it."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from benchmarks.speed.bench import Figures

Results = Mapping[str, Figures]

_GB = 10**9
_MEMORY_CAP = 2 * _GB
_ABOUT_THE_SAME = 1.5
_STARTUP_SECONDS = 0.3
# Time is in proportion to bytes if a byte of a run twice as long costs at most so many times as much.
_IN_PROPORTION = 1.25


class Row(NamedTuple):
    work: str
    ours: str
    other: str
    target: str
    met: bool | None  # None where a side has not been measured


def _seconds(value: float) -> str:
    return f"{value:.2f} s" if value < 10 else f"{value:.1f} s"


def _megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def _cost(figures: Figures) -> str:
    return f"{_seconds(figures['seconds'])}, {_megabytes(figures['peak_bytes'])}"


def _cpu_cost(figures: Figures) -> str:
    return f"{_seconds(figures['cpu_seconds'])} of CPU, {_megabytes(figures['peak_bytes'])}"


def _times(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.1f}x"


def _capture(capture: Figures, _: Results) -> Iterator[Row]:
    for mode, work, most in (
        ("plain", "CPU added to an OpenAI call (5 tools, 10 messages), tool requests and arguments recorded", 1),
        ("streamed", "the same, streamed in 50 chunks", 0.5),
    ):
        added = {side: figures[mode]["added_us"] for side, figures in capture.items()}
        shown = {side: f"{value:,.0f} µs" for side, value in added.items()}
        # In a noisy run the peer can seem to cost nothing, and no ratio to that means anything.
        ratio = added["ours"] / added["official"] if min(added["ours"], added["official"]) > 0 else None
        yield Row(
            work,
            f"{shown['ours']}; landing, in a child process, {capture['ours']['landing_us']:,.0f} µs",
            f"a bare span {shown['bare']}; official instrumentor {shown['official']} with content off "
            f"({shown['official-encoded']} with OTLP encoding), {shown['official-content']} on; "
            f"OpenInference {shown['openinference']}",
            f"at most {most} times the official one with content off: "
            + ("too noisy" if ratio is None else _times(ratio)),
            None if ratio is None else ratio <= most,
        )
    long_run = capture["ours"]["long_run"]
    yield Row(
        f'CPU on the request\'s thread at `capture="all"`, late in a run of {long_run["turns"]} turns with 150 tools',
        f"{long_run['late_us']:,.0f} µs; the whole run writes {_megabytes(long_run['inbox_bytes'])}",
        f"early in that run {long_run['early_us']:,.0f} µs",
        "under 2,000 µs",
        long_run["late_us"] < 2000,
    )


def _guard(guard: Figures, _: Results) -> Iterator[Row]:
    short, long = guard["ours"]["10"], guard["ours"]["1000"]
    sponsio, invariant = guard["sponsio"]["10"]["run"], guard["invariant"]["10"]["run"]
    ratio = short["run"] / min(sponsio, invariant)
    yield Row(
        "CPU for a guard's decision inside a run, with ten rules and 10 earlier calls",
        f"{short['run']:,.0f} µs",
        f"Sponsio {sponsio:,.0f} µs; Invariant {invariant:,.0f} µs",
        f"at most a third of the faster one: {_times(ratio)}",
        ratio <= 1 / 3,
    )
    for rules, suffix in (("those rules", ""), ("ten rules that read values", "_policies")):
        ratio = long[f"run{suffix}"] / short[f"run{suffix}"]
        yield Row(
            f"a decision inside a run, with {rules} and 1,000 earlier calls",
            f"{long[f'run{suffix}']:,.0f} µs",
            f"with 10 earlier calls {short[f'run{suffix}']:,.0f} µs",
            f"at most {_ABOUT_THE_SAME} times that: {_times(ratio)}",
            ratio <= _ABOUT_THE_SAME,
        )
        ratios = [each[f"messages{suffix}"] / each["loads"] for each in (short, long)]
        yield Row(
            f"a decision from `messages`, with {rules} and 10 or 1,000 earlier calls",
            " or ".join(f"{each[f'messages{suffix}']:,.0f} µs" for each in (short, long)),
            f"`json.loads` on that history {short['loads']:,.0f} µs or {long['loads']:,.0f} µs",
            f"at most 10 times that: {' and '.join(map(_times, ratios))}",
            max(ratios) <= 10,
        )


def _ingest(ingest: Figures, results: Results) -> Iterator[Row]:
    ours, floor, peer, phoenix = ingest["ours"], ingest["floor"], ingest["agentevals"], results.get("phoenix")
    of_peer = ours["rate"] / peer["rate"]
    yield Row(
        f"sustained OTLP ingest, durable and queryable (8-span runs, {floor['attribute_bytes']:.0f} B of attributes "
        "a span)",
        f"{ours['rate']:,.0f} spans/s (acknowledged at {ours['acknowledged_rate']:,.0f}), "
        + _megabytes(ours["peak_bytes"]),
        f"Python parsing and reading every attribute {floor['rate']:,.0f} spans/s; "
        f"agentevals-cli {peer['rate']:,.0f}, in memory" + (f"; Phoenix {phoenix['rate']:,.0f}" if phoenix else ""),
        f"at least 8 times agentevals-cli: {_times(of_peer)}; under 1 GB",
        of_peer >= 8 and ours["peak_bytes"] < _GB,
    )
    yield Row(
        "disk per span, of those spans",
        f"{ours['disk_per_span']:,.0f} B",
        f"Phoenix {phoenix['disk_per_span']:,.0f} B" if phoenix else "Phoenix not measured",
        "at most 500 B",
        ours["disk_per_span"] <= 500,
    )


def _verdicts(verdicts: Figures, _: Results) -> Iterator[Row]:
    ratio = verdicts["agentevals"]["seconds"] / verdicts["ours"]["seconds"]
    yield Row(
        f"from a {_megabytes(verdicts['file_bytes'])} file of {verdicts['runs']:,} runs to verdicts, whole commands",
        _cost(verdicts["ours"]),
        f"agentevals-cli {_cost(verdicts['agentevals'])}; the same verdict on {verdicts['same_verdicts']:,} runs",
        f"at least 7 times faster: {_times(ratio)}",
        ratio >= 7,
    )


def _import(imported: Figures, _: Results) -> Iterator[Row]:
    floor = imported["floor_seconds"]
    with_health = f" ({_seconds(imported['check_with_health']['seconds'])} with the health checks)"
    for step, work, more, target, most in (
        ("import", f"importing {_megabytes(imported['file_bytes'])} of {imported['runs']:,} runs", "", "5 times", 5),
        ("check", "checking them against three rules", with_health, "1 time", 1),
    ):
        ratio = imported[step]["seconds"] / floor
        other = f"Python parsing that JSON and reading every attribute {_seconds(floor)}"
        yield Row(work, _cost(imported[step]) + more, other, f"at most {target} that: {_times(ratio)}", ratio <= most)


def _long_import(imported: Figures, _: Results) -> Iterator[Row]:
    floor, apart = imported["floor_cpu_seconds"], imported["apart"]
    runs = f"{_megabytes(apart['file_bytes'])} of {apart['runs']} runs of {apart['turns']} turns"
    for ours, work in (
        (apart, f"importing {runs} that replay their history, one after another"),
        (imported["together"], "the same, interleaved"),
    ):
        ratio = ours["cpu_seconds"] / floor
        yield Row(
            work,
            _cpu_cost(ours),
            f"Python parsing that JSON and reading every attribute {_seconds(floor)} of CPU",
            f"at most 9 times that: {_times(ratio)}; under 1 GB",
            ratio <= 9 and ours["peak_bytes"] < _GB,
        )


def _long_serve(served: Figures, _: Results) -> Iterator[Row]:
    live, apart = served["together"], served["apart"]
    ratio = live["cpu_seconds"] / apart["cpu_seconds"]
    yield Row(
        f"those {live['runs']} runs through `serve`, interleaved as from live agents",
        _cpu_cost(live),
        f"one after another {_cpu_cost(apart)}",
        f"at most 1.3 times that: {_times(ratio)}",
        ratio <= 1.3,
    )


def _one_run(dialect: str, imported: Figures, _: Results) -> Iterator[Row]:
    half, whole = imported["half"], imported["whole"]
    ratio = (whole["cpu_seconds"] / whole["file_bytes"]) / (half["cpu_seconds"] / half["file_bytes"])
    yield Row(
        f"importing one run of {whole['turns']:,} turns in {dialect} ({_megabytes(whole['file_bytes'])})",
        _cpu_cost(whole),
        f"{half['turns']:,} turns ({_megabytes(half['file_bytes'])}) {_cpu_cost(half)}",
        f"lands under the default memory limit; at most {_IN_PROPORTION} times that for each byte: {_times(ratio)}",
        ratio <= _IN_PROPORTION,
    )


def _open_trace(landed: Figures, _: Results) -> Iterator[Row]:
    small, large = landed["small"], landed["large"]
    ratio = large["seconds"] / small["seconds"]
    yield Row(
        f"landing four more spans of an open trace of {large['calls']:,} calls",
        _seconds(large["seconds"]),
        f"of one of {small['calls']} calls {_seconds(small['seconds'])}",
        f"at most 8 times that: {_times(ratio)}",
        ratio <= 8,
    )


def _check(check: Figures, _: Results) -> Iterator[Row]:
    ours, peer = check["whole"], check["langchain"]
    rate, peer_rate = ours["runs"] / ours["seconds"], peer["runs"] / peer["seconds"]
    yield Row(
        f"ten rules and the health checks over {ours['runs']:,} stored runs",
        f"{rate:,.0f} runs/s: {_cost(ours)}",
        f"LangChain agentevals, one rule in memory, {peer_rate:,.0f} runs/s",
        f"at least 50 times its rate: {_times(rate / peer_rate)}; under 2 GB",
        rate >= 50 * peer_rate and ours["peak_bytes"] < _MEMORY_CAP,
    )
    yield _growth("that check", check["tenth"], ours)


def _policies(figures: Figures, _: Results) -> Iterator[Row]:
    ours, plain = figures["policies"], figures["rules"]
    ratio = ours["seconds"] / plain["seconds"]
    yield Row(
        f"ten rules with expressions and the health checks over {figures['runs']:,} stored runs with their results",
        _cost(ours),
        f"the ten rules without expressions, on that store {_cost(plain)}",
        f"at most 2 times that: {_times(ratio)}; under 2 GB",
        ratio <= 2 and ours["peak_bytes"] < _MEMORY_CAP,
    )


def _drift(drift: Figures, results: Results) -> Iterator[Row]:
    ours, check = drift["whole"], results.get("check", {}).get("whole")
    yield Row(
        f"drift over {ours['runs']:,} runs, of which it compares {ours['compared']:,}",
        _cost(ours),
        f"that check {_seconds(check['seconds'])}" if check else "that check not measured",
        "no slower than that check" + (f": {_times(ours['seconds'] / check['seconds'])}" if check else ""),
        ours["seconds"] <= check["seconds"] if check else None,
    )
    yield _growth("drift", drift["tenth"], ours)


def _import_growth(tenth: Figures, results: Results) -> Iterator[Row]:
    yield _growth("import", tenth, results.get("import-1m"))


def _growth(what: str, tenth: Figures, whole: Figures | None) -> Row:
    ratio = f": {_times(whole['seconds'] / tenth['seconds'])}" if whole else ""
    return Row(
        f"{what}, from {tenth['runs']:,} runs to {10 * tenth['runs']:,}",
        _cost(whole) if whole else "not measured",
        f"on a tenth of the runs {_cost(tenth)}",
        f"at most 10 times the time{ratio}; under 2 GB",
        whole["seconds"] <= 10 * tenth["seconds"] and whole["peak_bytes"] < _MEMORY_CAP if whole else None,
    )


def _recent(recent: Figures, _: Results) -> Iterator[Row]:
    small, large = recent["small"], recent["large"]
    for key, work in (
        ("landing_seconds", "landing a batch of 512 spans"),
        ("hour_seconds", f"checking the last hour ({large['hour_runs']:,} runs)"),
    ):
        ratio = large[key] / small[key]
        yield Row(
            f"{work} in a store of {large['spans']:,} spans",
            _seconds(large[key]),
            f"in a store of {small['spans']:,} spans {_seconds(small[key])}",
            f"at most {_ABOUT_THE_SAME} times that: {_times(ratio)}",
            ratio <= _ABOUT_THE_SAME,
        )


def _startup(startup: Figures, _: Results) -> Iterator[Row]:
    for key, work in (("help", "`toolcheck --help`"), ("import", "`import otel_toolcheck`")):
        other = f"starting Python {_seconds(startup['python'])}"
        yield Row(work, _seconds(startup[key]), other, f"under {_STARTUP_SECONDS} s", startup[key] < _STARTUP_SECONDS)


_ROWS: dict[str, Callable[[Figures, Results], Iterator[Row]]] = {
    "capture": _capture,
    "guard": _guard,
    "ingest": _ingest,
    "verdicts": _verdicts,
    "import": _import,
    "long-import": _long_import,
    "long-serve": _long_serve,
    "long-genai": partial(_one_run, "the GenAI conventions"),
    "longest-genai": partial(_one_run, "the GenAI conventions"),
    "long-openinference": partial(_one_run, "OpenInference"),
    "longest-openinference": partial(_one_run, "OpenInference"),
    "open-trace": _open_trace,
    "check": _check,
    "policies": _policies,
    "drift": _drift,
    "import-100k": _import_growth,
    "recent": _recent,
    "startup": _startup,
}
_MET = {True: "yes", False: "**no**", None: "unknown"}
COLUMNS = ("work", "cost", "peer or floor", "target", "met")


def markdown(results: Results, columns: tuple[str, ...]) -> str:
    """A table of the measured rows, with those of COLUMNS that are named."""
    lines = [f"| {' | '.join(columns)} |", "|---" * len(columns) + "|"]
    for name, rows in _ROWS.items():
        for row in rows(results[name], results) if name in results else ():
            cells = dict(zip(COLUMNS, (*row[:-1], _MET[row.met]), strict=True))
            lines.append(f"| {' | '.join(cells[column] for column in columns)} |")
    if missing := [name for name in _ROWS if name not in results]:
        lines += ["", f"Not measured: {', '.join(missing)}."]
    return "\n".join(lines)
