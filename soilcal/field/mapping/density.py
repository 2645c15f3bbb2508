"""Bulk density per sample, in g/cm³: measured, predicted from spectra, or estimated from carbon."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from soilcal.core.dataset import Dataset
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats
from soilcal.core.property_names import DENSITY, normalize_name
from soilcal.core.units import UNIT_SIZES, get_conversion_factor, normalize_unit, split_header
from soilcal.field.mapping.schemas import MAX_DENSITY, MIN_DENSITY
from soilcal.formats.tables.cells import parse_number

MIN_REGRESSION_SAMPLES = 5
KG_PER_M3 = 1000


def find_density_name(names: Iterable[str]) -> str | None:
    return next((name for name in names if DENSITY.fullmatch(normalize_name(name))), None)


def get_density_factor(name: str, unit: str | None, values: Floats) -> float:
    """Return the factor from `unit` to g/cm³. Without one, infer g/cm³ or kg/m³ from `values`."""
    if UNIT_SIZES.get(normalize_unit(unit or ""), (None,))[0] == "mass per volume":
        return get_conversion_factor(name, unit, "g/cm3")
    is_kg_per_m3 = np.sum(values >= KG_PER_M3 * MIN_DENSITY) > np.sum(values <= MAX_DENSITY)
    return 1 / KG_PER_M3 if is_kg_per_m3 else 1.0


def read_measured_density(columns: Mapping[str, Iterable[Any]], row_count: int) -> Floats:
    """Parse the bulk density column; NaN where a value is missing or physically impossible."""
    if (name := find_density_name(columns)) is None:
        return np.full(row_count, np.nan)
    values = np.array([parse_number(str(cell).strip()) for cell in columns[name]])
    return _convert_measured(name, split_header(name)[1], values)


def read_dataset_density(dataset: Dataset) -> Floats:
    """Return each sample's measured density; NaN where it has none."""
    if (name := find_density_name(dataset.numbers)) is None:
        return np.full(len(dataset.ids), np.nan)
    column = dataset.numbers[name]
    return _convert_measured(name, column.unit, column.values)


def _convert_measured(name: str, unit: str | None, values: Floats) -> Floats:
    values = values * get_density_factor(name, unit, values)
    return np.where((values >= MIN_DENSITY) & (values <= MAX_DENSITY), values, np.nan)


@dataclass
class DensityEstimate:
    """Each reading's density and its standard error, filled from one source after another."""

    values: Floats
    errors: Floats
    sources: list[str]

    @property
    def missing_count(self) -> int:
        return int(np.isnan(self.values).sum())

    @property
    def is_constant(self) -> bool:
        """Whether one exact value stands for all readings."""
        return not (np.ptp(self.values) or self.errors.any())

    def fill_missing(self, values: Floats | float, errors: Floats | float, source: str) -> None:
        is_filled = np.isnan(self.values) & ~np.isnan(values)
        if is_filled.any():
            self.values = np.where(
                is_filled, np.clip(values, MIN_DENSITY, MAX_DENSITY), self.values
            )
            self.errors = np.where(is_filled, errors, self.errors)
            self.sources.append(f"{source} ({is_filled.sum():,} readings)")

    def fill_from_carbon(
        self, carbon: Floats, sample_carbon: Floats, sample_density: Floats
    ) -> None:
        """Fit specific volume as linear in carbon, as in a mixture, to the samples.

        The estimates stay within the range of `sample_density`.
        """
        is_measured = ~np.isnan(sample_density)
        if (sample_count := is_measured.sum()) < MIN_REGRESSION_SAMPLES:
            return
        sample_carbon, volumes = sample_carbon[is_measured], 1 / sample_density[is_measured]
        centre = sample_carbon.mean()
        slope = np.linalg.lstsq((sample_carbon - centre)[:, None], volumes - volumes.mean())[0][0]

        def predict_density(values: Floats) -> Floats:
            predicted = volumes.mean() + slope * (values - centre)
            return np.asarray(1 / predicted.clip(volumes.min(), volumes.max()))

        residuals = predict_density(sample_carbon) - 1 / volumes
        error = np.sqrt(residuals @ residuals / (sample_count - 2))
        source = f"estimated from carbon and {sample_count:,} measured densities"
        self.fill_missing(predict_density(carbon), error, source)

    def check_complete(self) -> None:
        if self.missing_count:
            raise InputError(
                "bulk_density_required",
                f"A stock needs a bulk density, and {self.missing_count:,} of {len(self.values):,} "
                "readings have none. Give the samples or cores a 'bulk density' column with "
                f"{MIN_REGRESSION_SAMPLES} values or more, or set bulk_density in g/cm³.",
            )
