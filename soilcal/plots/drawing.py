"""Rendering of the report's chart specifications with matplotlib, and helpers for all plots."""

from collections.abc import Collection
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from soilcal.core.errors import InputError
from soilcal.report.charts import Color, GuideLine, Plot, Series

# The colours of report.css.
COLORS: dict[Color, str] = {
    "blue": "#0072b2",
    "orange": "#d55e00",
    "green": "#009e73",
    "purple": "#cc79a7",
    "gray": "#5d666b",
}
DASHED_LINE: dict[str, Any] = {"color": COLORS["gray"], "linestyle": "--", "linewidth": 1}


def resolve_axes(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def resolve_target(target: str | None, targets: Collection[str]) -> str:
    """Return `target`, which may be None only if there is one choice."""
    if target is None and len(targets) == 1:
        return next(iter(targets))
    if target is None or target not in targets:
        detail = f"target must be one of {list(targets)}; got {target!r}."
        raise InputError("unknown_target", detail)
    return target


def escape_text(text: str) -> str:
    """Prevent matplotlib from parsing a user's text as a formula."""
    return text.replace("$", r"\$")


def set_labels(ax: Axes, x_label: str, y_label: str, title: str = "") -> None:
    ax.set(xlabel=escape_text(x_label), ylabel=escape_text(y_label), title=escape_text(title))


def draw_plot(plot: Plot, ax: Axes | None) -> Axes:
    """Draw the series, guide lines and labels of `plot`. Its note and strips are not drawn."""
    ax = resolve_axes(ax)
    for series in plot.series:
        _draw_series(series, ax)
    for guide in plot.guides:
        _draw_guide_line(guide, ax)
    if plot.guides:
        ax.legend()
    if plot.diagonal:
        bounds = (*ax.get_xlim(), *ax.get_ylim())
        low, high = min(bounds), max(bounds)
        ax.plot([low, high], [low, high], **DASHED_LINE)
        ax.set(xlim=(low, high), ylim=(low, high), aspect="equal")
    ax.xaxis.set_inverted(plot.descending)
    set_labels(ax, plot.x_label, plot.y_label, plot.title)
    return ax


def _draw_series(series: Series, ax: Axes) -> None:
    y, color = np.array(series.y, dtype=np.float64), COLORS[series.tone]
    if series.kind == "points":
        ax.scatter(series.x, y, s=16, color=color, alpha=0.7, linewidths=0, zorder=3)
    elif series.kind == "stems":
        ax.vlines(series.x, 0, y, color=color, linewidth=1)
    else:
        ax.plot(series.x, y, color=color)


def _draw_guide_line(guide: GuideLine, ax: Axes) -> None:
    draw_line = ax.axvline if guide.axis == "x" else ax.axhline
    draw_line(guide.at, label=guide.label, **DASHED_LINE)
