"""Derivatives as plain differences."""

from typing import Literal

import numpy as np
from pydantic import Field

from soilcal.core.numerics.arrays import Floats
from soilcal.methods.preprocessing.bands import filter_segments
from soilcal.methods.preprocessing.step import Layout, Operation, Step

DIFFERENCES = {1: [-1.0, 1.0], 2: [1.0, -2.0, 1.0]}


class Derivative(Step):
    """Differences of neighbouring bands, unsmoothed, each placed at the centre of its bands."""

    method: Literal["derivative"] = "derivative"
    order: int = Field(1, ge=1, le=2)
    """1 removes an offset; 2 also removes a slope. Each segment loses this many bands."""

    def fit(self, layout: Layout, values: Floats) -> tuple[Operation, Layout]:
        weights = np.array(DIFFERENCES[self.order])
        operation, grid = filter_segments(layout.grid, lambda _: weights, "derivative")
        return operation, Layout(grid, None)
