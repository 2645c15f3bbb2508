"""The plot of a comparison's leaderboard."""

import textwrap
from typing import Any

import polars as pl
from matplotlib.axes import Axes

from soilcal.core.errors import InputError
from soilcal.plots.drawing import COLORS, escape_text, resolve_axes, resolve_target, set_labels

LABEL_COLUMNS = ("preprocess", "select", "regress", "scheme")
LABEL_WIDTH = 45


def plot_comparison(
    leaderboard: pl.DataFrame, target: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot each recipe's RMSE with its 95% interval, lowest first. Failed recipes are omitted.

    Args:
        leaderboard: The frame that `compare` returns, or some of its rows.
        target: The target's name. It is required if the comparison has several.
        ax: The axes to draw on. By default, those of a new figure.

    Raises:
        InputError: If `target` is unknown, or all its recipes failed.
    """
    name = resolve_target(target, leaderboard["target"].unique(maintain_order=True).to_list())
    table = leaderboard.filter(pl.col("target") == name, pl.col("error").is_null())
    if table.is_empty():
        raise InputError("no_results", f"Every recipe for target {name!r} failed; see `error`.")
    table, ax = table.sort("rmse").with_row_index("y"), resolve_axes(ax)
    for is_tied, label in ((True, "Tied with the best"), (False, "Worse")):
        if len(rows := table.filter(pl.col("tied_with_best").fill_null(False) == is_tied)):
            color = COLORS["blue" if is_tied else "gray"]
            ax.hlines(rows["y"], rows["rmse_lower"], rows["rmse_upper"], color=color)
            ax.scatter(rows["rmse"], rows["y"], color=color, label=label, zorder=3)
    varying_columns = [column for column in LABEL_COLUMNS if table[column].n_unique() > 1]
    labels = [_format_label(row, varying_columns or ["regress"]) for row in table.to_dicts()]
    ax.set_yticks(table["y"], labels)
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.legend(fontsize="small")
    set_labels(ax, f"RMSE of {name}, with 95% interval", "")
    return ax


def _format_label(row: dict[str, Any], columns: list[str]) -> str:
    text = "; ".join(row[column] or "all bands" for column in columns)
    return escape_text(textwrap.fill(f"{row['row']}: {text}", LABEL_WIDTH))
