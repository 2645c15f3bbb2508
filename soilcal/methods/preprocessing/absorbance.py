"""Conversion to absorbance."""

from typing import Literal

from soilcal.core.numerics.arrays import Floats
from soilcal.methods.preprocessing.conversion import fit_conversion
from soilcal.methods.preprocessing.step import Layout, Operation, Step


class Absorbance(Step):
    """Convert to absorbance, log10(1/R), which is closer to linear in concentration."""

    method: Literal["absorbance"] = "absorbance"

    def fit(self, layout: Layout, values: Floats) -> tuple[Operation, Layout]:
        return fit_conversion(layout, "absorbance")
