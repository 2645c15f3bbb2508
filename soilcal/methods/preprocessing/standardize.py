"""Autoscaling of the bands."""

from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.methods.preprocessing.snv import CONSTANT_TOLERANCE
from soilcal.methods.preprocessing.step import Layout, Operation, Step

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor


class Standardize(Step):
    """Scale each band to mean 0 and SD 1 over the calibration samples."""

    method: Literal["standardize"] = "standardize"
    needs_data: ClassVar[bool] = True

    def fit(self, layout: Layout, values: Floats) -> tuple[Operation, Layout]:
        return BandStandardization.fit(values), Layout(layout.grid, None)


class BandStandardization(Operation, record="BandStandardization"):
    means: Floats
    factors: Floats

    @classmethod
    def fit(cls, values: Floats) -> BandStandardization:
        """Fit the mean and 1 / SD of each band. A constant band is mapped to 0."""
        means, deviations = values.mean(axis=0), values.std(axis=0, ddof=min(1, len(values) - 1))
        varies = deviations > CONSTANT_TOLERANCE * np.abs(means)
        return cls(means=means, factors=1 / np.where(varies, deviations, np.inf))

    @np.errstate(all="ignore")
    def apply(self, values: Floats) -> Floats:
        standardized = values - self.means
        standardized *= self.factors
        return standardized

    def to_onnx(self, values: Tensor) -> Tensor:
        return (values - self.means) * self.factors

    def get_required_bands(self, output_mask: Mask) -> Mask:
        return output_mask
