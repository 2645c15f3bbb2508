"""The in-memory dataset: one spectrum per sample, with its laboratory values and labels."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.replicates import Replicates
from soilcal.core.serialization import SerializableRecord
from soilcal.core.spectra import Spectra
from soilcal.core.units import find_property, get_conversion_factor, split_header
from soilcal.core.valid_ranges import find_impossible_values

# The text column that links rows of one soil, such as its scans on two instruments.
SAME_SOIL_COLUMN = "same_soil"
# Units differ by a factor of 10 or more; the medians of two surveys seldom by this factor.
MAX_SCALE_RATIO = 6


class Column(SerializableRecord, record="Column"):
    """A numeric column; its arrays are (samples,). NaN is missing.

    A value below its detection limit is half that limit, and one above the method's range is the
    top of that range. `above_limit` is None where no value is.
    """

    values: Floats
    below_limit: Mask
    above_limit: Mask | None = None
    role: Literal["property", "id", "coordinate", "flag"] = "property"
    unit: str | None = None
    method: str | None = None

    @property
    def above_limit_mask(self) -> Mask:
        return np.zeros(len(self.values), bool) if self.above_limit is None else self.above_limit

    @property
    def upper_limit(self) -> float | None:
        """The lowest limit among the values reported as `>limit`; None if there are none."""
        return (
            float(self.values[self.above_limit_mask].min()) if self.above_limit_mask.any() else None
        )

    def replace_values(self, values: Floats, below: Mask, above: Mask) -> Column:
        """Return a copy with new values and limit masks, and the same role, unit and method."""
        has_value = ~np.isnan(values)
        masks = {"below_limit": below & has_value, "above_limit": above & has_value}
        overrides = {} if masks["above_limit"].any() else {"above_limit": None}
        return self.model_copy(update={"values": values} | masks | overrides)

    def format_cells(self) -> list[str]:
        """Format the values as a laboratory does, with `<0.1` and `>2`; "" where missing."""
        limits = np.where(self.below_limit, 2 * self.values, self.values).tolist()
        signs = np.select([self.below_limit, self.above_limit_mask], ["<", ">"], "").tolist()
        pairs = zip(signs, limits, strict=True)
        return [
            "" if value != value else sign + repr(value).removesuffix(".0") for sign, value in pairs
        ]

    def select_rows(self, rows: Ints) -> Column:
        """Return the given rows. Index -1 gives a missing value."""
        values = np.where(rows < 0, np.nan, self.values[rows])
        return self.replace_values(values, self.below_limit[rows], self.above_limit_mask[rows])

    def mask_impossible(self, name: str) -> Column:
        """Replace each value that the property `name` cannot have with NaN."""
        if (
            self.role != "property"
            or not (is_impossible := find_impossible_values(self.values, name, self.unit)).any()
        ):
            return self
        return self.replace_values(
            np.where(is_impossible, np.nan, self.values), self.below_limit, self.above_limit_mask
        )

    def to_unit(self, name: str, unit: str | None) -> Column:
        """Convert the property `name` to `unit`. If either unit is None, values are unchanged.

        Raises:
            InputError: If the units are incompatible.
        """
        factor = get_conversion_factor(name, self.unit, unit)
        values = self.values
        if factor != 1:  # Rounded, so that 12.3 g/kg equals 1.23 %.
            values = np.array([float(f"{value:.14g}") for value in (values * factor).tolist()])
        return self.model_copy(update={"values": values, "unit": unit or self.unit})

    def match_unit(self, name: str, reference: Column) -> Column:
        """Convert to the unit of `reference`. If either has no unit, the medians must agree."""
        converted = self.to_unit(name, reference.unit)
        positive_values = [column.values[column.values > 0] for column in (reference, converted)]
        if (
            self.role == "property"
            and not (self.unit and reference.unit)
            and min(map(len, positive_values)) > 4
        ):
            reference_median, median = (float(np.median(values)) for values in positive_values)
            if max(reference_median, median) > MAX_SCALE_RATIO * min(reference_median, median):
                raise InputError(
                    "unit_unclear",
                    f"{name!r} has a median of {reference_median:.3g} in some samples and "
                    f"{median:.3g} in others, and not all state a unit. "
                    "State it for both, with `units` or in the header.",
                )
        return converted

    def find_differences(self, other_column: Column) -> Mask:
        """Return the mask of rows where both columns have a value and the values differ."""
        is_equal = (self.values == other_column.values) & (
            self.below_limit == other_column.below_limit
        )
        return ~np.isnan(self.values + other_column.values) & ~(
            is_equal & (self.above_limit_mask == other_column.above_limit_mask)
        )

    def fill_from(self, source: Column, mask: Mask) -> Column:
        """Copy the values of `source` at `mask`, and its unit if this column has none."""
        return self.model_copy(update={"unit": self.unit or source.unit}).replace_values(
            np.where(mask, source.values, self.values),
            np.where(mask, source.below_limit, self.below_limit),
            np.where(mask, source.above_limit_mask, self.above_limit_mask),
        )


class Dataset(SerializableRecord, record="Library"):
    """Samples with one spectrum each, and their numeric and text columns.

    Attributes:
        lineage: How and why it was derived from other datasets, oldest step first.
        id_column: The header of the id column in the source file.
        repeat_scans: A subset of the averaged scans, from which a calibration estimates
            repeatability. Its `owners` only group the scans; they are not rows of this dataset.
    """

    ids: list[str]
    spectra: Spectra
    numbers: dict[str, Column]
    texts: dict[str, list[str]] = {}
    instrument: str | None = None
    lineage: list[str] = []
    id_column: str | None = None
    repeat_scans: Replicates | None = None

    @property
    def properties(self) -> dict[str, Column]:
        """The property columns, with impossible values set to NaN."""
        return {
            name: column.mask_impossible(name)
            for name, column in self.numbers.items()
            if column.role == "property"
        }

    def resolve_column_name(self, name: str) -> str:
        """Return the numeric column that `name` refers to: `Clay` and `clay (%)` match `clay`."""
        if (match := find_property(name, self.numbers)) is None:
            raise InputError(
                "unknown_target",
                f"The dataset has no numeric column {name!r}. It has: {_join_names(self.numbers)}.",
            )
        return match

    def get_target(self, name: str) -> Column:
        """Return the column `name` for fitting: impossible values are NaN, unlike in `numbers`."""
        column_name = self.resolve_column_name(name)
        column = self.numbers[column_name].mask_impossible(column_name)
        return column if column_name == name else column.to_unit(column_name, split_header(name)[1])

    def select_rows(self, rows: Ints) -> Dataset:
        indices = rows.tolist()
        return self.copy_with(
            ids=[self.ids[row] for row in indices],
            spectra=self.spectra.select_rows(rows),
            numbers={name: column.select_rows(rows) for name, column in self.numbers.items()},
            texts={name: [cells[row] for row in indices] for name, cells in self.texts.items()},
        )

    def copy_with(self, **fields: object) -> Dataset:
        return self.model_copy(update=fields)

    def get_labels(self, name: str) -> list[str]:
        """Return any column as text, with "" for missing values."""
        if name in self.texts:
            return self.texts[name]
        if name in self.numbers:
            values = self.numbers[name].values
            return ["" if np.isnan(value) else f"{value:.15g}" for value in values]
        raise InputError(
            "unknown_column",
            f"The dataset has no column {name!r}. "
            f"It has: {_join_names(self.texts | self.numbers)}.",
        )


def _join_names(columns: Iterable[str]) -> str:
    return ", ".join(columns) or "none"
