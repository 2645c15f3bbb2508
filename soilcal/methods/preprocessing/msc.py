"""Multiplicative scatter correction (Geladi, MacDougall and Martens 1985)."""

from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats
from soilcal.methods.preprocessing.snv import CONSTANT_TOLERANCE
from soilcal.methods.preprocessing.step import Layout, Operation, Step

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor


class Msc(Step):
    """Multiplicative scatter correction: remove each spectrum's offset and gain, measured against
    the mean calibration spectrum."""

    method: Literal["msc"] = "msc"
    needs_data: ClassVar[bool] = True

    def fit(self, layout: Layout, values: Floats) -> tuple[Operation, Layout]:
        reference = values.mean(axis=0)
        if reference.std() <= CONSTANT_TOLERANCE * np.abs(values).max():
            raise InputError(
                "flat_reference",
                "msc cannot be fitted: the mean spectrum is constant. Put msc before standardize, "
                "or remove it.",
            )
        level = reference.mean()
        shape = reference - level
        return ScatterCorrection(level=level, to_gain=shape / (shape @ shape)), layout


class ScatterCorrection(Operation, record="ScatterCorrection"):
    level: float
    to_gain: Floats

    @np.errstate(all="ignore")
    def apply(self, values: Floats) -> Floats:
        means = values.sum(axis=1, keepdims=True) / values.shape[1]
        corrected = values - means
        gains = np.vecdot(corrected, self.to_gain)[:, None]
        corrected /= np.where(np.abs(gains) > CONSTANT_TOLERANCE * np.abs(means), gains, np.nan)
        corrected += self.level
        return corrected

    def to_onnx(self, values: Tensor) -> Tensor:
        means = values.mean(axis=1, keepdims=True)
        centred = values - means
        gains = centred @ self.to_gain[:, None]
        has_gain = abs(gains) > CONSTANT_TOLERANCE * abs(means)
        return centred / np.where(has_gain, gains, np.nan) + self.level
