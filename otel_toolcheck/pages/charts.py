"""Column charts. leather scales and shapes them, in percent of the plot, so that they stretch and text does not."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import leather

from otel_toolcheck.pages.trends import Buckets, Trend
from otel_toolcheck.pages.verdicts import STATUSES

_TICK_SECONDS = (1, 5, 15, 60, 300, 900, 1800, 3600, 10_800, 21_600, 43_200, 86_400, 172_800, 604_800, 1_209_600)
_MOST_TIME_TICKS = 8
_LEAST_HEIGHT = 1.5  # one failure among thousands of runs must still show
_EDGE = 4  # a label any nearer to the plot's side would be cut


class Bar(NamedTuple):
    series: str
    x: float
    y: float
    width: float
    height: float


class Chart(NamedTuple):
    buckets: Buckets
    columns: dict[int, list[Bar]]
    levels: list[tuple[float, float]]  # height on the plot, and value
    times: list[tuple[float, str]]

    def x(self, time: datetime) -> float:
        return _place(self.buckets, time)


def verdict_chart(trend: Trend) -> Chart:
    """Failures are at the foot of each column, where sizes are easiest to compare."""
    drawn = chart(trend.buckets, trend.counts, STATUSES[::-1], least_top=4)
    return drawn._replace(levels=[(y, runs) for y, runs in drawn.levels if runs.is_integer()])


def chart(
    buckets: Buckets, values: Mapping[int, Mapping[str, float]], stack: Sequence[str], least_top: float = 1
) -> Chart:
    tallest = max((sum(column.values()) for column in values.values()), default=0)
    across, up = leather.Ordinal([str(n) for n in range(buckets.count)]), leather.Linear(0, max(tallest, least_top))
    columns: dict[int, list[Bar]] = {bucket: [] for bucket in sorted(values)}
    for name in stack:
        points = [(str(bucket), values[bucket][name]) for bucket in columns if values[bucket].get(name)]
        if not points:
            continue
        shapes = leather.Columns("none").to_svg(100, 100, across, up, leather.Series(points), None)
        for (bucket, _), shape in zip(points, shapes, strict=True):
            below = columns[int(bucket)]
            x, width, height = (round(float(shape.get(key)), 2) for key in ("x", "width", "height"))
            height = max(height, _LEAST_HEIGHT)
            below.append(Bar(name, x, round((below[-1].y if below else 100) - height, 2), width, height))
    ticks = up.ticks()[:: 1 if len(up.ticks()) <= 6 else 2]
    levels = [(round(float(up.project(tick, 100, 0)), 2), float(tick)) for tick in ticks]
    return Chart(buckets, columns, levels, _time_ticks(buckets))


def _place(buckets: Buckets, time: datetime) -> float:
    return round(min(max(100 * (time - buckets.origin) / (buckets.step * buckets.count), 0), 100), 2)


def _time_ticks(buckets: Buckets) -> list[tuple[float, str]]:
    least = buckets.step * buckets.count / _MOST_TIME_TICKS
    steps = (timedelta(seconds=seconds) for seconds in _TICK_SECONDS)
    step = next((step for step in steps if step >= least), timedelta(days=least.days + 1))
    midnight = buckets.origin.replace(hour=0, minute=0, second=0)
    first = buckets.origin + (midnight - buckets.origin) % step
    ticks = ((_place(buckets, first + n * step), first + n * step) for n in range(_MOST_TIME_TICKS + 1))
    return [(x, _label(time, step)) for x, time in ticks if _EDGE <= x <= 100 - _EDGE]


def _label(time: datetime, step: timedelta) -> str:
    if step > timedelta(days=45):
        return f"{time:%b %Y}"
    if time.hour == time.minute == time.second == 0:
        return f"{time:%b} {time.day}"
    return f"{time:%H:%M}" if step >= timedelta(minutes=1) else f"{time:%H:%M:%S}"
