"""Rendering of charts as HTML with inline SVG.

Positions are percentages, so a chart fits any width without scripts and its text keeps its size.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from markupsafe import Markup

from soilcal.report.charts import Heatmap, Plot, Series
from soilcal.report.scale import Scale
from soilcal.report.templating import render_template

# Larger series are thinned to one point per grid cell, which preserves every outlier.
MAX_POINTS = 1000
CELL_PERCENT = 1.25
# The classes q0 to q8 and d0 to d8 of report.css.
SHADE_COUNT = 9


class Marker(NamedTuple):
    x: float
    y: float
    name: str


def render_chart(chart: Plot | Heatmap) -> Markup:
    return _render_plot(chart) if isinstance(chart, Plot) else _render_heatmap(chart)


def _render_plot(plot: Plot) -> Markup:
    xs = [x for series in plot.series for x in series.x]
    xs += [edge for strip in plot.strips for span in strip.spans for edge in span]
    ys = [y for series in plot.series for y in series.y if y is not None]
    ys += [0 for series in plot.series if series.kind in ("stems", "bars")]
    for guide in plot.guides:
        (xs if guide.axis == "x" else ys).append(guide.at)
    if plot.diagonal:
        xs = ys = xs + ys
    x, y = Scale.from_values(xs, plot.descending), Scale.from_values(ys, flipped=True)
    points = [series for series in plot.series if series.kind == "points"]
    lines = [series for series in plot.series if series.kind != "points"]
    return render_template(
        "plot.html",
        plot=plot,
        x=x,
        y=y,
        paths=[(series, "".join(_iterate_path_commands(series, x, y))) for series in lines],
        dots=[(series, _build_markers(series, x, y)) for series in points],
        thinned=any(len(series.x) > MAX_POINTS for series in points),
    )


def _iterate_path_commands(series: Series, x: Scale, y: Scale) -> Iterator[str]:
    if series.kind == "bars":
        for (start, end), height in zip(pairwise(series.x), series.y, strict=False):
            yield f"M{x(start)} {y(0)}V{y(height or 0)}H{x(end)}V{y(0)}Z"
        return
    is_line_open = False
    for position, value in zip(series.x, series.y, strict=False):
        if value is not None and series.kind == "stems":
            yield f"M{x(position)} {y(0)}V{y(value)}"
        elif value is not None:
            yield f"L{x(position)} {y(value)}" if is_line_open else f"M{x(position)} {y(value)}h0"
        is_line_open = value is not None


def _build_markers(series: Series, x: Scale, y: Scale) -> list[Marker]:
    is_thinned = len(series.x) > MAX_POINTS
    names = series.names if series.names and not is_thinned else [""] * len(series.x)
    markers = [
        Marker(x(position), y(value), name)
        for position, value, name in zip(series.x, series.y, names, strict=False)
        if value is not None
    ]
    if not is_thinned:
        return markers
    by_cell = {(point.x // CELL_PERCENT, point.y // CELL_PERCENT): point for point in markers}
    return list(by_cell.values())


def _render_heatmap(heatmap: Heatmap) -> Markup:
    values = [value for row in heatmap.z for value in row if value is not None] or [0]
    low, high = (-1, 1) if heatmap.diverging else (min(values), max(values))

    def get_shade_index(value: float) -> int:
        fraction = (min(max(value, low), high) - low) / (high - low or 1)
        return min(int(SHADE_COUNT * fraction), SHADE_COUNT - 1)

    return render_template(
        "heatmap.html", map=heatmap, low=low, high=high, shade=get_shade_index, shades=SHADE_COUNT
    )
