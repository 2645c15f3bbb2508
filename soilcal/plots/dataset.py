"""Plots of a dataset's spectra and principal component scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.patches import Patch

from soilcal.core.dataset import Dataset
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats
from soilcal.interface.dataset import SoilDataset
from soilcal.methods.preprocessing.chain import Preprocessed
from soilcal.plots.drawing import COLORS, escape_text, resolve_axes, set_labels
from soilcal.recipes.recipe import Recipe
from soilcal.report.diagnostic_charts import AXIS_LABELS, append_unit
from soilcal.report.model_report import SIGNAL_LABELS

MAX_CATEGORIES = 20
MISSING_COLOR = "lightgray"


def plot_spectra(
    dataset: SoilDataset,
    *,
    preprocess: Sequence[dict[str, Any]] = (),
    color_by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each sample's spectrum. Lines break at gaps and missing values.

    Args:
        dataset: Spectra from `read`.
        preprocess: Preprocessing steps to apply first, as in a recipe.
        color_by: A numeric column, for a colour bar, or a text column, for a legend.
        ax: The axes to draw on. By default, those of a new figure.

    Raises:
        InputError: If a step cannot be applied, or `color_by` is unknown or has over 20 labels.
    """
    steps = Recipe.model_validate({"preprocess": preprocess}).preprocess
    prepared = Preprocessed.from_spectra(dataset.data.spectra).apply_steps(steps)
    grid, signal = prepared.chain.grid, prepared.chain.signal
    colors, ax = _assign_colors(dataset.data, color_by, ax)
    points = np.stack(np.broadcast_arrays(grid.positions, prepared.values), axis=2)
    lines = np.insert(points, np.array(grid.cuts, dtype=np.int64), np.nan, axis=1)
    ax.add_collection(LineCollection(list(lines), colors=colors, linewidths=0.6, alpha=0.6))
    ax.autoscale_view()
    ax.xaxis.set_inverted(grid.unit == "cm-1")
    y_label = SIGNAL_LABELS[signal] if signal else "Preprocessed spectrum"
    set_labels(ax, AXIS_LABELS[grid.unit], y_label)
    return ax


def plot_scores(
    dataset: SoilDataset,
    components: tuple[int, int] = (1, 2),
    *,
    preprocess: Sequence[dict[str, Any]] = (),
    color_by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the samples' scores on two principal components of `dataset.compute_pca`.

    Args:
        dataset: Spectra from `read`.
        components: The numbers of the components on the x and y axes, from 1.
        preprocess: Preprocessing steps to apply first, as in a recipe.
        color_by: A numeric column, for a colour bar, or a text column, for a legend.
        ax: The axes to draw on. By default, those of a new figure.

    Raises:
        InputError: If a component does not exist, or as in `plot_spectra`.
    """
    if np.shape(components) != (2,) or min(components) < 1:
        detail = f"components must be two numbers from 1, such as (1, 2); got {components!r}."
        raise InputError("bad_components", detail)
    scores, _, variances = dataset.compute_pca(max(components), preprocess=preprocess)
    if len(variances) < max(components):
        detail = f"components is {components!r}, but the spectra have only {len(variances)}."
        raise InputError("bad_components", detail)
    colors, ax = _assign_colors(dataset.data, color_by, ax)
    x, y = (scores[f"PC{number}"].to_numpy() for number in components)
    ax.scatter(x, y, s=16, c=colors, alpha=0.8, linewidths=0)
    set_labels(ax, *(f"PC{n} ({variances['explained'][n - 1]:.1%})" for n in components))
    return ax


def _assign_colors(dataset: Dataset, column: str | None, ax: Axes | None) -> tuple[Floats, Axes]:
    """Return each sample's RGBA colour, and the axes with a colour bar or legend for `column`.

    A new figure is created only after `column` is validated.
    """
    if column is None:
        return to_rgba_array([COLORS["blue"]] * len(dataset.ids)), resolve_axes(ax)
    labels = dataset.get_labels(column)
    if column in dataset.numbers:
        target = dataset.get_target(column)
        colormap = colormaps["viridis"].with_extremes(bad=MISSING_COLOR)
        mappable, ax = ScalarMappable(Normalize(), colormap), resolve_axes(ax)
        colors = mappable.to_rgba(np.ma.masked_invalid(target.values))
        ax.figure.colorbar(mappable, ax=ax, label=escape_text(append_unit(column, target.unit)))
        return colors, ax
    categories = sorted(set(labels) - {""})
    if len(categories) > MAX_CATEGORIES:
        raise InputError(
            "too_many_categories",
            f"color_by is {column!r}, which has {len(categories):,} labels; the limit is "
            f"{MAX_CATEGORIES}.",
        )
    palette, ax = colormaps["tab10" if len(categories) <= 10 else "tab20"], resolve_axes(ax)
    color_by_label = {label: palette(index) for index, label in enumerate(categories)}
    handles = [Patch(color=color) for color in color_by_label.values()]
    ax.legend(handles, map(escape_text, categories), title=escape_text(column), fontsize="small")
    return to_rgba_array([color_by_label.get(label, MISSING_COLOR) for label in labels]), ax
