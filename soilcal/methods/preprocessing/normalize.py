"""Normalization of each spectrum."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from soilcal.core.numerics.arrays import Floats
from soilcal.methods.preprocessing.step import Layout, Operation, Step

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

Norm = Literal["length", "area", "maximum", "range"]

NORM_ORDERS = {"length": 2, "area": 1, "maximum": np.inf, "range": np.inf}


class Normalize(Step):
    """Scale each spectrum to a norm of 1, which removes differences in brightness."""

    method: Literal["normalize"] = "normalize"
    norm: Norm = "length"
    """The norm: Euclidean length, sum of absolute values (`area`), maximum absolute value, or range
    (which scales the spectrum to run from 0 to 1)."""

    def fit(self, layout: Layout, values: Floats) -> tuple[Operation, Layout]:
        return RowNormalization(norm=self.norm), Layout(layout.grid, None)


class RowNormalization(Operation, record="RowNormalization"):
    norm: Norm

    @np.errstate(all="ignore")
    def apply(self, values: Floats) -> Floats:
        if self.norm == "range":
            values = values - values.min(axis=1, keepdims=True)
        norms = np.linalg.norm(values, NORM_ORDERS[self.norm], axis=1, keepdims=True)
        return values / np.where((norms > 0) & (norms < np.inf), norms, np.nan)

    def to_onnx(self, values: Tensor) -> Tensor:
        if self.norm == "range":
            values = values - values.min(axis=1, keepdims=True)
        if self.norm == "length":
            norms = np.sqrt((values * values).sum(axis=1, keepdims=True))
        elif self.norm == "area":
            norms = abs(values).sum(axis=1, keepdims=True)
        else:
            # ReduceMax may ignore NaN.
            norms = np.where(np.isnan(values), np.inf, abs(values)).max(axis=1, keepdims=True)
        return values / np.where((norms > 0) & (norms < np.inf), norms, np.nan)
