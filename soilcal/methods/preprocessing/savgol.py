"""Smoothing and derivatives by local polynomials (Savitzky and Golay 1964)."""

import math
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from soilcal.core.errors import LimitError
from soilcal.core.grid import AxisUnit, convert_positions
from soilcal.core.numerics.arrays import Floats
from soilcal.methods.preprocessing.bands import filter_segments
from soilcal.methods.preprocessing.step import Layout, Operation, Step

DEFAULT_WINDOW = 11
MAX_WINDOW = 501


class Savgol(Step):
    """Savitzky-Golay smoothing or derivative. Half a window is lost at each end and each gap."""

    method: Literal["savgol"] = "savgol"
    window: int | None = Field(None, ge=3, le=MAX_WINDOW)
    """The window size in bands: odd, and greater than `order`. Default: 11."""
    window_nm: float | None = Field(None, gt=0, le=1000)
    """The window size in nm, instead of `window`. It is rounded up to a valid number of bands."""
    order: int = Field(2, ge=0, le=8)
    """The order of the polynomial."""
    derivative: int = Field(0, ge=0, le=4)
    """0 smooths; 1 and 2 give the first and second derivative, per band step."""

    @model_validator(mode="after")
    def _validate_parameters(self) -> Self:
        if self.window and self.window_nm:
            raise ValueError("set window or window_nm, not both")
        if self.window and (self.window % 2 == 0 or self.window <= self.order):
            raise ValueError(f"window ({self.window}) must be odd and above order ({self.order})")
        if self.derivative > self.order:
            raise ValueError(f"derivative ({self.derivative}) cannot exceed order ({self.order})")
        return self

    def fit(self, layout: Layout, values: Floats) -> tuple[Operation, Layout]:
        unit, window = layout.grid.unit, self.window or DEFAULT_WINDOW
        width = f"{self.window_nm:g} nm" if self.window_nm else f"{window} bands"
        operation, grid = filter_segments(
            layout.grid,
            lambda positions: self._compute_weights(self._resolve_window(positions, unit)),
            f"savgol over {width}",
        )
        return operation, Layout(grid, None if self.derivative else layout.signal)

    def _resolve_window(self, positions: Floats, unit: AxisUnit) -> int:
        if self.window_nm is None or len(positions) < 2:
            return self.window or DEFAULT_WINDOW
        step = np.median(np.abs(np.diff(convert_positions(positions, unit, "nm"))))
        window = max(math.ceil(round(self.window_nm / step, 3)), self.order + 1, 3) | 1
        if window > MAX_WINDOW:
            raise LimitError(
                "window_too_wide",
                f"savgol's window_nm of {self.window_nm:g} spans {window} bands; the limit is "
                f"{MAX_WINDOW}. Narrow it, or resample first.",
            )
        return window

    def _compute_weights(self, window: int) -> Floats:
        # Fitting on -1 to 1, not on band numbers, keeps wide windows well conditioned.
        design = np.vander(np.linspace(-1, 1, window), self.order + 1, increasing=True)
        per_step = math.factorial(self.derivative) / (window // 2) ** self.derivative
        return np.linalg.pinv(design)[self.derivative] * per_step
