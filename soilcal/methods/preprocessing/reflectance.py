"""Conversion to reflectance."""

from typing import Literal

from soilcal.core.numerics.arrays import Floats
from soilcal.methods.preprocessing.conversion import fit_conversion
from soilcal.methods.preprocessing.step import Layout, Operation, Step


class Reflectance(Step):
    """Convert to reflectance as a fraction, from percent or from absorbance."""

    method: Literal["reflectance"] = "reflectance"

    def fit(self, layout: Layout, values: Floats) -> tuple[Operation, Layout]:
        return fit_conversion(layout, "reflectance")
