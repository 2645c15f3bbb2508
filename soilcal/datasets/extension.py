"""Extension of a dataset with samples that were predicted and then analysed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from soilcal.core.band_map import build_regridding
from soilcal.core.dataset import Column, Dataset
from soilcal.core.errors import InputError
from soilcal.core.results import Reason
from soilcal.core.spectra import Spectra
from soilcal.core.units import find_property, get_conversion_factor
from soilcal.core.valid_ranges import MIN_REFERENCE_VALUES, find_implausible_values
from soilcal.datasets.averaging import find_usable_scans
from soilcal.datasets.joining import fill_missing_values
from soilcal.datasets.lab_methods import (
    collapse_method_columns,
    expand_method_columns,
    get_single_method,
)
from soilcal.datasets.lab_report import Measurement
from soilcal.datasets.merging import (
    INSTRUMENT_COLUMN,
    MAX_SAME_SCAN_DISTANCE,
    concatenate_datasets,
    deduplicate_samples,
)
from soilcal.datasets.sample_matching import add_key_columns
from soilcal.formats.limits import Limits
from soilcal.formats.scans import make_warnings
from soilcal.formats.tables.headers import get_method_header
from soilcal.formats.tables.metadata.sample_keys import SampleKey

SOURCE_BATCH_COLUMN = "source_batch"
# In absorbance. Repacking a soil moves its spectrum by a few hundredths.
MAX_RESCAN_DISTANCE = 0.03


@dataclass(frozen=True)
class NewSample:
    """A sample to add. `calibrated_ranges` holds the target ranges of the predicting version."""

    id: str
    batch: str
    spectrum: Spectra
    values: Sequence[Measurement]
    metadata: Mapping[str, object]
    instrument: str | None = None
    calibrated_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    key: SampleKey = field(default_factory=SampleKey)


def extend_dataset(
    dataset: Dataset,
    new_samples: Iterable[NewSample],
    limits: Limits,
    mix_methods: bool = False,
    include_implausible: bool = False,
) -> tuple[Dataset, list[Reason]]:
    """Add `new_samples` to `dataset`, converted to its axis and signal.

    A sample that the dataset already has only fills missing values. Implausible values are dropped
    unless `include_implausible` is set.

    Raises:
        InputError: If no sample has both laboratory values and a usable spectrum.
    """
    grid, signal = dataset.spectra.grid, dataset.spectra.signal
    accepted, spectra, rejected_ids = [], [], []
    checker, flagged = _PlausibilityChecker(dataset), []
    for sample in new_samples:
        suspects = [value for value in sample.values if checker.is_implausible(value, sample)]
        flagged += [f"{sample.id} ({value.name} {value.value:g})" for value in suspects]
        if suspects and not include_implausible:
            sample = replace(
                sample, values=[value for value in sample.values if value not in suspects]
            )
            if not sample.values:
                continue
        covers_grid = (
            sample.spectrum.grid == grid or build_regridding(sample.spectrum.grid, grid)[1].all()
        )
        if covers_grid and sample.values and find_usable_scans(sample.spectrum)[0]:
            accepted.append(sample)
            spectra.append(sample.spectrum.to_signal(signal).to_grid(grid).values)
            limits.check(spectra=len(accepted), values=len(accepted) * len(grid))
        else:
            rejected_ids.append(sample.id)
    outcome = "included" if include_implausible else "left out; include_implausible adds them"
    message = f"Values far outside the calibrated range were {outcome}"
    value_warnings = make_warnings("implausible_value", message, flagged)
    if not accepted:
        detail = (
            f"None of the chosen results has both laboratory values and a usable spectrum that "
            f"covers the dataset's axis ({grid})."
        )
        causes = (warning.message for warning in value_warnings)
        raise InputError("nothing_to_add", " ".join([detail, *causes]))
    added = _build_dataset(
        accepted, Spectra(values=np.vstack(spectra), grid=grid, signal=signal), dataset
    )
    added = add_key_columns(added, [sample.key for sample in accepted], dataset)
    combined, merge_warnings = concatenate_datasets([expand_method_columns(dataset), added], limits)
    combined, duplicate_warnings = deduplicate_samples(combined, SOURCE_BATCH_COLUMN, _is_duplicate)
    count = len(combined.ids) - len(dataset.ids)
    lineage_entry = f"Added samples that were predicted and then analysed ({count})."
    extended = collapse_method_columns(
        combined.copy_with(lineage=[*combined.lineage, lineage_entry]), mix_methods, [dataset]
    )
    unusable_message = "Spectra that are unusable or do not cover the dataset's axis were dropped"
    return extended, [
        *make_warnings("unusable_scan", unusable_message, rejected_ids),
        *value_warnings,
        *merge_warnings,
        *duplicate_warnings,
    ]


class _PlausibilityChecker:
    """A check of values against the model's range, or the dataset's for a non-target property."""

    def __init__(self, dataset: Dataset) -> None:
        self._columns = dataset.properties
        self._ranges: dict[tuple[str, str | None], tuple[float, float] | None] = {}

    def is_implausible(self, measured: Measurement, sample: NewSample) -> bool:
        value_range = sample.calibrated_ranges.get(measured.name)
        if value_range is None:
            if (key := (measured.name, measured.unit)) not in self._ranges:
                self._ranges[key] = self._compute_dataset_range(*key)
            value_range = self._ranges[key]
        return value_range is not None and bool(
            find_implausible_values(np.array(measured.value), value_range)
        )

    def _compute_dataset_range(self, name: str, unit: str | None) -> tuple[float, float] | None:
        if (column_name := find_property(name, self._columns)) is None:
            return None
        column = self._columns[column_name]
        values = column.values[~np.isnan(column.values)]
        if len(values) < MIN_REFERENCE_VALUES:
            return None
        factor = 1 / get_conversion_factor(column_name, unit, column.unit)
        return factor * values.min(), factor * values.max()


def _is_duplicate(distance: float, agreement: int) -> bool:
    """Require equal values or a similar spectrum, because laboratories reuse ids."""
    return agreement > 0 or distance < (
        MAX_RESCAN_DISTANCE if agreement == 0 else MAX_SAME_SCAN_DISTANCE
    )


def _build_dataset(new_samples: list[NewSample], spectra: Spectra, parent: Dataset) -> Dataset:
    """Build a dataset with the text columns of `parent`, whose methods are the defaults."""
    texts = {
        name: [
            "" if (cell := sample.metadata.get(name)) is None else str(cell)
            for sample in new_samples
        ]
        for name in parent.texts
    } | {SOURCE_BATCH_COLUMN: [sample.batch for sample in new_samples]}
    instruments = [sample.instrument or parent.instrument for sample in new_samples]
    if len(set(instruments)) > 1 or INSTRUMENT_COLUMN in texts:
        texts[INSTRUMENT_COLUMN] = [name or "" for name in instruments]
    dataset = Dataset(
        ids=[sample.id for sample in new_samples],
        spectra=spectra,
        numbers={},
        texts=texts,
        instrument=instruments[0] if len(set(instruments)) == 1 else None,
    )
    values_by_property: dict[tuple[str, str | None], dict[int, Measurement]] = {}
    for row, sample in enumerate(new_samples):
        for measured in sample.values:
            values_by_property.setdefault((measured.name, measured.unit), {})[row] = measured
    for (name, unit), values_by_row in values_by_property.items():
        if name in parent.texts:
            raise InputError(
                "not_numeric", f"The dataset's column {name!r} holds text, not values."
            )
        rows = [
            values_by_row.get(row, Measurement(name, np.nan, False, unit))
            for row in range(len(new_samples))
        ]
        values, below = (
            np.array([measurement.value for measurement in rows], float),
            np.array([measurement.below_limit for measurement in rows]),
        )
        column = Column(values=values, below_limit=below, unit=unit)
        column = column.replace_values(
            values, below, np.array([measurement.above_limit for measurement in rows])
        )
        default_method = get_single_method(parent, name) or ""
        methods = [
            (measurement.method or default_method) if row in values_by_row else ""
            for row, measurement in enumerate(rows)
        ]
        part = dataset.copy_with(numbers={name: column}, texts={get_method_header(name): methods})
        dataset = fill_missing_values(dataset, part)[0]
    return dataset
