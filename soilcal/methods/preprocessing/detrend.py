"""Removing a polynomial baseline (Barnes, Dhanoa and Lister 1989)."""

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from soilcal.core.numerics.arrays import Floats
from soilcal.methods.preprocessing.bands import require_bands
from soilcal.methods.preprocessing.step import Layout, Operation, Step

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor


class Detrend(Step):
    """Subtract the polynomial that best fits each whole spectrum. It usually follows `snv`."""

    method: Literal["detrend"] = "detrend"
    order: int = Field(2, ge=0, le=6)
    """The order of the polynomial."""

    def fit(self, layout: Layout, values: Floats) -> tuple[Operation, Layout]:
        grid = layout.grid
        require_bands(len(grid), self.order + 2, f"detrend of order {self.order}", grid)
        scaled = (grid.positions - grid.positions.mean()) / grid.positions.std()
        basis = np.linalg.qr(np.vander(scaled, self.order + 1)).Q
        return TrendRemoval(basis=basis.T.copy()), Layout(grid, None)


class TrendRemoval(Operation, record="TrendRemoval"):
    """Projection off a polynomial basis. As a `Linear` band map it would be a dense matrix."""

    basis: Floats

    @np.errstate(all="ignore")
    def apply(self, values: Floats) -> Floats:
        trends = values @ self.basis.T
        trends[np.isinf(trends)] = np.nan
        return values - trends @ self.basis

    def to_onnx(self, values: Tensor) -> Tensor:
        basis = values.graph.add_constant(self.basis)
        trends = values @ basis.transpose(1, 0)
        return values - np.where(np.isfinite(trends), trends, np.nan) @ basis
