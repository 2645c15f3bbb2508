"""Charts of the fit diagnostics of selectors and regressors."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from soilcal.core.grid import AxisUnit
from soilcal.methods.method import Curve, ScoreSurface
from soilcal.model.description import MemberDiagnostics
from soilcal.report.charts import GuideLine, Heatmap, Plot, Series, Strip
from soilcal.report.templating import format_number, humanize_name

AXIS_LABELS = {"nm": "Wavelength (nm)", "cm-1": "Wavenumber (cm⁻¹)"}
# With fewer bands, or more contiguous runs, bands are drawn individually.
MIN_BANDS_FOR_RUNS = 20
MAX_RUNS = 6


def make_band_plot(title: str, y_label: str, unit: AxisUnit, *series: Series) -> Plot:
    plot = Plot(title=title, x_label=AXIS_LABELS[unit], y_label=y_label, series=list(series))
    plot.descending = unit == "cm-1"
    return plot


def _find_contiguous_runs(bands: list[float]) -> list[slice]:
    """Return the slices of `bands` between gaps; none if the bands are few or scattered."""
    if len(bands) < MIN_BANDS_FOR_RUNS:
        return []
    steps = np.abs(np.diff(bands))
    cuts = (np.flatnonzero(steps > 3 * np.median(steps)) + 1).tolist()
    ends = pairwise([0, *cuts, len(bands)])
    return [slice(*bounds) for bounds in ends] if len(cuts) < MAX_RUNS else []


def make_band_series(x: list[float], y: Sequence[float | None], selected: bool = False) -> Series:
    """Build a line that breaks at gaps, or stems if the bands are selected or scattered."""
    if selected or not (runs := _find_contiguous_runs(x)):
        return Series(kind="stems", x=x, y=list(y))
    return Series(
        x=[position for run in runs for position in (x[run.start], *x[run])],
        y=[value for run in runs for value in (None, *y[run])],
    )


def make_band_strip(label: str, bands: list[float], selected: bool = True) -> Strip:
    runs = [] if selected else _find_contiguous_runs(bands)
    spans = [(bands[run.start], bands[run.stop - 1]) for run in runs]
    spans = spans or [(band, band) for band in bands]
    return Strip(label=f"{label} ({len(bands):,})", spans=spans, tone="blue")


def iterate_member_charts(
    member: MemberDiagnostics, error_unit: str | None
) -> Iterator[Plot | Heatmap]:
    unit = member.axis_unit
    for findings in filter(None, (member.selection, member.regression)):
        selected = bool(member.selection) and findings is member.regression
        for curve in findings.curves:
            yield _make_curve_plot(curve, unit, error_unit, selected)
        yield from map(_make_surface_heatmap, findings.surfaces)
        if band_sets := findings.band_sets.items():
            strips = [make_band_strip(humanize_name(name), bands) for name, bands in band_sets]
            yield make_band_plot("Sets of bands", "", unit).model_copy(update={"strips": strips})
    if equation := member.equation:
        series = make_band_series(equation.bands, equation.coefficients, bool(member.selection))
        plot = make_band_plot("Regression coefficients", "Coefficient", unit, series)
        intercept = format_number(equation.intercept)
        plot.note = f"Of the preprocessed spectrum. The intercept is {intercept}."
        yield plot


def append_unit(label: str, unit: str | None) -> str:
    return f"{label} ({unit})" if unit else label


def _make_curve_plot(curve: Curve, unit: AxisUnit, error_unit: str | None, selected: bool) -> Plot:
    y_label = append_unit(curve.y_label, error_unit if "RMSE" in curve.y_label else None)
    if curve.x_label:
        series = [Series(x=curve.x, y=list(curve.y))]
        plot = Plot(title=curve.title, x_label=curve.x_label, y_label=y_label, series=series)
    else:
        band_series = make_band_series(curve.x, curve.y, selected)
        plot = make_band_plot(curve.title, y_label, unit, band_series)
    if curve.chosen is not None:
        plot.guides.append(GuideLine(axis="x", at=curve.chosen, label=f"chosen: {curve.chosen:g}"))
    if curve.threshold is not None:
        plot.guides.append(GuideLine(at=curve.threshold, label="threshold"))
    return plot


def _make_surface_heatmap(surface: ScoreSurface) -> Heatmap:
    x, y = surface.chosen
    return Heatmap(
        title=surface.title,
        note=f"Outlined: {surface.x_label} {x:.3g}, {surface.y_label} {y:.3g}.",
        x_label=surface.x_label,
        y_label=surface.y_label,
        z_label=surface.z_label,
        columns=[f"{value:.3g}" for value in surface.x],
        rows=[f"{value:.3g}" for value in surface.y],
        z=[list(row) for row in zip(*surface.z, strict=True)],
        chosen=(_find_nearest_index(surface.y, y), _find_nearest_index(surface.x, x)),
    )


def _find_nearest_index(values: list[float], target_value: float) -> int:
    return int(np.abs(np.subtract(values, target_value)).argmin())
