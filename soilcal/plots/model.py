"""Plots of a model, drawn from the charts of its report."""

from itertools import islice
from typing import Any, cast

from matplotlib.axes import Axes
from matplotlib.patches import Patch

from soilcal.core.errors import InputError
from soilcal.interface.model import SoilModel
from soilcal.interface.model_frames import require_samples
from soilcal.plots.drawing import COLORS, draw_plot, resolve_target
from soilcal.report.charts import Plot
from soilcal.report.model_report import TargetSection
from soilcal.report.templating import format_number


def plot_predictions(
    model: SoilModel, target: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot observed against held-out predicted values, with the 1:1 line, RMSE and R².

    Args:
        model: A model from `calibrate`, or one that was saved with `include_samples=True`.
        target: The target's name. It is required if the model has several.
        ax: The axes to draw on. By default, those of a new figure.

    Raises:
        InputError: If `target` is unknown, or the model was saved without its samples.
    """
    section = _build_section(model, target)
    require_samples(model.description)
    ax, scores = draw_plot(next(section.make_validation_charts()), ax), section.target.validation
    text = f"n = {scores.samples:,}\nRMSE = {format_number(scores.rmse)}"
    text += "" if scores.r2 is None else f"\nR² = {scores.r2:.2f}"
    ax.text(0.04, 0.96, text, transform=ax.transAxes, verticalalignment="top")
    return ax


def plot_selected_bands(
    model: SoilModel, target: str | None = None, *, frequency: bool = False, ax: Axes | None = None
) -> Axes:
    """Plot the selected bands on the mean spectrum, with known absorptions shaded.

    Args:
        model: A model whose recipe has a selector.
        target: The target's name. It is required if the model has several.
        frequency: Whether to plot instead how often the validation's splits selected each band.
        ax: The axes to draw on. By default, those of a new figure.

    Raises:
        InputError: If `target` is unknown, or the validation selected no bands.
    """
    section = _build_section(model, target)
    if not section.target_diagnostics.band_frequency:
        raise _make_no_selector_error(section)
    spectrum_plot, frequency_plot = section.make_band_charts()
    spectrum_plot.title = f"Bands selected for {section.name} ({len(section.target.bands):,})"
    ax, handles = draw_plot(frequency_plot if frequency else spectrum_plot, ax), []
    for strip in spectrum_plot.strips[1:]:  # The first strip repeats the selected bands.
        style: dict[str, Any] = {"facecolor": COLORS[strip.tone], "alpha": 0.18, "zorder": 0}
        handles.append(Patch(label=strip.label, **style))
        for start, end in strip.spans:
            ax.axvspan(start, end, **style)
    if handles:
        ax.legend(
            handles=handles,
            loc="upper center",
            bbox_to_anchor=(0.5, -0.15),
            ncols=3,
            fontsize="small",
            frameon=False,
        )
    return ax


def plot_selector_trace(
    model: SoilModel, target: str | None = None, *, curve: int = 0, ax: Axes | None = None
) -> Axes:
    """Plot a curve of the final fit's band search, such as RMSECV against the number of bands.

    Args:
        model: A model whose recipe has a selector. In an ensemble, the member with the largest
            weight among those with a selector is used.
        target: The target's name. It is required if the model has several.
        curve: The curve's index, if the selector reports several.
        ax: The axes to draw on. By default, those of a new figure.

    Raises:
        InputError: If `target` or `curve` is unknown, or the recipe has no selector.
    """
    section = _build_section(model, target)
    for index in section.member_indices_by_weight:
        if selection := section.target_diagnostics.members[index].selection:
            titles = dict(enumerate(trace.title for trace in selection.curves))
            if curve not in titles:
                raise InputError("unknown_curve", f"curve must be one of {titles}; got {curve!r}.")
            # A member's charts start with its selector's curves.
            chart = next(islice(section.make_member_charts(index), curve, None))
            return draw_plot(cast(Plot, chart), ax)
    raise _make_no_selector_error(section)


def _build_section(model: SoilModel, target: str | None) -> TargetSection:
    name = resolve_target(target, model.description.targets)
    return TargetSection(name, model.description, model.calibration.diagnostics)


def _make_no_selector_error(section: TargetSection) -> InputError:
    return InputError(
        "no_selector",
        f"The model has no band selection of its own for {section.name!r}. "
        "Calibrate a recipe with `select`.",
    )
