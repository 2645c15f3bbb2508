"""The base class of outlier rules."""

from abc import abstractmethod

from soilcal.core.numerics.arrays import Floats
from soilcal.methods.method import Method


class OutlierRule(Method):
    @property
    def columns(self) -> list[str]:
        """The names of the properties that the rule reads."""
        return []

    @abstractmethod
    def find_outliers(self, x: Floats, references: dict[str, Floats]) -> dict[int, str]:
        """Return a reason for each outlier, keyed by row index.

        Args:
            x: Preprocessed calibration spectra, shape (rows, bands), all finite.
            references: The numeric columns for those rows, NaN where a value is missing.
        """
