"""Outlying reference values, by Tukey's upper fence."""

from typing import Literal

import numpy as np
from pydantic import Field

from soilcal.core.numerics.arrays import Floats
from soilcal.methods.outliers.rule import OutlierRule


class Boxplot(OutlierRule):
    """Remove calibration samples with a reference value above the boxplot's upper whisker."""

    method: Literal["boxplot"] = "boxplot"
    properties: list[str] = Field(min_length=1, max_length=100)
    """The properties to check. A property whose quartiles are equal is ignored."""
    whisker: float = Field(1.5, gt=0, le=100)
    """The length of the whisker above the upper quartile, in interquartile ranges."""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(self.properties))

    def find_outliers(self, x: Floats, references: dict[str, Floats]) -> dict[int, str]:
        reasons: dict[int, list[str]] = {}
        for name in self.columns:
            values = references[name]
            fence = self._compute_fence(values[~np.isnan(values)])
            for row in np.flatnonzero(values > fence):
                reason = f"Its {name} of {values[row]:g} is above the upper whisker, {fence:.4g}."
                reasons.setdefault(int(row), []).append(reason)
        return {row: " ".join(reasons[row]) for row in sorted(reasons)}

    def _compute_fence(self, values: Floats) -> float:
        # The interquartile range is zero when most values are at a detection limit.
        lower, upper = np.quantile(values, [0.25, 0.75]) if len(values) else (0, 0)
        return upper + self.whisker * (upper - lower) if upper > lower else np.inf
