"""The standard normal variate (Barnes, Dhanoa and Lister 1989)."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from soilcal.core.numerics.arrays import Floats, kernel
from soilcal.methods.preprocessing.bands import MIN_BANDS, require_bands
from soilcal.methods.preprocessing.step import Layout, Operation, Step

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

# An SD below this fraction of the mean is rounding error.
CONSTANT_TOLERANCE = 1e-12


class Snv(Step):
    """Standard normal variate: correct scatter by scaling each spectrum to mean 0 and SD 1."""

    method: Literal["snv"] = "snv"

    def fit(self, layout: Layout, values: Floats) -> tuple[Operation, Layout]:
        require_bands(len(layout.grid), MIN_BANDS, "snv", layout.grid)
        return RowStandardization(), Layout(layout.grid, None)


class RowStandardization(Operation, record="RowStandardization"):
    def apply(self, values: Floats) -> Floats:
        return _standardize_rows(np.ascontiguousarray(values))

    def to_onnx(self, values: Tensor) -> Tensor:
        means = values.mean(axis=1, keepdims=True)
        centred = values - means
        deviations = np.sqrt((centred * centred).sum(axis=1, keepdims=True) / (values.shape[1] - 1))
        varies = (deviations > CONSTANT_TOLERANCE * abs(means)) & (deviations < np.inf)
        return centred / np.where(varies, deviations, np.nan)


@kernel
def _standardize_rows(values: Floats) -> Floats:
    output, bands = np.empty_like(values), values.shape[1]
    for row in range(len(values)):
        mean = squared_sum = 0.0
        for band in range(bands):
            mean += values[row, band]
        mean /= bands
        for band in range(bands):
            squared_sum += (values[row, band] - mean) ** 2
        deviation = np.sqrt(squared_sum / (bands - 1))
        factor = 1 / deviation if CONSTANT_TOLERANCE * abs(mean) < deviation < np.inf else np.nan
        for band in range(bands):
            output[row, band] = (values[row, band] - mean) * factor
    return output
