"""Summary statistics of a dataset."""

import math

import numpy as np
from pydantic import BaseModel, Field

from soilcal.core.dataset import Column, Dataset
from soilcal.core.grid import AxisUnit
from soilcal.core.numerics.arrays import Floats
from soilcal.core.spectra import Signal

HISTOGRAM_BINS = 12
BLOCK_VALUES = 1 << 17
# The correlation table is quadratic in the number of properties.
MAX_CORRELATED_PROPERTIES = 200


class Histogram(BaseModel):
    edges: list[float]
    counts: list[int]


class PropertySummary(BaseModel):
    count: int
    missing: int
    below_limit: int
    above_limit: int = 0
    unit: str | None
    method: str | None
    minimum: float | None = None
    q1: float | None = None
    median: float | None = None
    q3: float | None = None
    maximum: float | None = None
    mean: float | None = None
    sd: float | None = None
    cv: float | None = Field(None, description="SD as a percentage of the mean.")
    skewness: float | None = Field(None, description="Adjusted for sample size, as Excel's SKEW.")
    kurtosis: float | None = Field(None, description="Excess and adjusted, as Excel's KURT.")
    histogram: Histogram | None = None


class Summary(BaseModel):
    samples: int
    bands: int
    signal: Signal
    axis_unit: AxisUnit
    positions: list[float]
    gaps: list[tuple[float, float]]
    joins: list[float]
    properties: dict[str, PropertySummary]
    correlations: dict[str, dict[str, float | None]] = Field(
        description="Pearson's r, over the samples that have both properties. Only the first "
        f"{MAX_CORRELATED_PROPERTIES} properties are correlated, here and in `band_correlations`."
    )
    band_correlations: dict[str, list[float | None]] = Field(
        description="Pearson's r with the dataset's signal at each of `positions`."
    )
    other_columns: dict[str, list[str]] = Field(description="By role: id, coordinate, flag, text.")


def summarize_dataset(dataset: Dataset) -> Summary:
    grid, properties = dataset.spectra.grid, dataset.properties
    names = list(properties)[:MAX_CORRELATED_PROPERTIES]
    table = np.array([properties[name].values for name in names]).reshape(-1, len(dataset.ids)).T
    other_columns: dict[str, list[str]] = {
        "id": [],
        "coordinate": [],
        "flag": [],
        "text": [*dataset.texts],
    }
    for name, column in dataset.numbers.items():
        if name not in properties:
            other_columns[column.role].append(name)
    return Summary(
        samples=len(dataset.ids),
        bands=len(grid),
        signal=dataset.spectra.signal,
        axis_unit=grid.unit,
        positions=grid.positions.tolist(),
        gaps=[(grid.positions[cut - 1], grid.positions[cut]) for cut in grid.cuts],
        joins=list(grid.joins),
        properties={name: _summarize_property(column) for name, column in properties.items()},
        correlations={
            name: dict(zip(names, row, strict=True))
            for name, row in zip(names, _compute_correlations(table, table), strict=True)
        },
        band_correlations=dict(
            zip(names, _compute_correlations(table, dataset.spectra.values), strict=True)
        ),
        other_columns=other_columns,
    )


def _summarize_property(column: Column) -> PropertySummary:
    values = column.values[~np.isnan(column.values)]
    n = len(values)
    summary = PropertySummary(
        count=n,
        missing=len(column.values) - n,
        below_limit=int(column.below_limit.sum()),
        above_limit=int(column.above_limit_mask.sum()),
        unit=column.unit,
        method=column.method,
    )
    if not n:
        return summary
    low, summary.q1, summary.median, summary.q3, high = np.quantile(
        values, [0, 0.25, 0.5, 0.75, 1]
    ).tolist()
    summary.minimum, summary.maximum, summary.mean = low, high, float(values.mean())
    edges = np.linspace(low, high, HISTOGRAM_BINS + 1 if high > low else 2)
    summary.histogram = Histogram(
        edges=edges.tolist(), counts=np.histogram(values, edges)[0].tolist()
    )
    if n > 1:
        summary.sd = float(values.std(ddof=1)) if high > low else 0.0
        summary.cv = (
            _drop_non_finite(100 * summary.sd / abs(summary.mean)) if summary.mean else None
        )
    if summary.sd and n > 2:
        scores = (values - summary.mean) / summary.sd
        summary.skewness = float(n / ((n - 1) * (n - 2)) * (scores**3).sum())
        if n > 3:
            fourth_moment = n * (n + 1) / (n - 1) * float((scores**4).sum())
            summary.kurtosis = (fourth_moment - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3))
    return summary


def _drop_non_finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def _compute_column_means(values: Floats) -> Floats:
    is_finite = np.isfinite(values)
    return np.where(is_finite, values, 0).sum(axis=0) / is_finite.sum(axis=0).clip(min=1)


def _compute_correlations(left: Floats, right: Floats) -> list[list[float | None]]:
    """Compute Pearson's r between each `left` and `right` column, over rows that have both."""
    if not left.size:
        return []
    block_rows = max(64, BLOCK_VALUES // right.shape[1])
    left = left - _compute_column_means(left)
    shift = _compute_column_means(
        right[:block_rows]
    )  # Any value near the mean keeps the sums accurate.
    n, x, xx, y, yy, xy = np.zeros((6, left.shape[1], right.shape[1]))
    with np.errstate(all="ignore"):
        for start in range(0, len(left), block_rows):
            a, b = left[start : start + block_rows].T, right[start : start + block_rows] - shift
            is_left_finite, is_right_finite = np.isfinite(a), np.isfinite(b)
            a, weights = np.where(is_left_finite, a, 0), is_left_finite.astype(float)
            b[~is_right_finite] = 0
            present = (
                np.ones((len(b), 1)) if is_right_finite.all() else is_right_finite.astype(float)
            )
            n += weights @ present
            x += a @ present
            xx += a**2 @ present
            y += weights @ b
            xy += a @ b
            yy += weights @ np.square(b, out=b)
        ss_x, ss_y = xx - x**2 / n, yy - y**2 / n
        r = (xy - x * y / n) / np.sqrt(ss_x * ss_y)
        r[(n < 3) | (ss_x <= 1e-12 * xx) | (ss_y <= 1e-12 * yy)] = np.nan
    return [[_drop_non_finite(value) for value in row] for row in r.clip(-1, 1).round(6).tolist()]
