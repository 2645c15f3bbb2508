"""Averaging of replicate scans, and detection of unusable and disagreeing scans."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from soilcal.core.binning import bin_bands, compute_binned_absorbance
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.numerics.folds import subsample_indices
from soilcal.core.replicates import Replicates
from soilcal.core.spectra import Signal, Spectra, convert_signal, is_plausible
from soilcal.datasets.scan_agreement import (
    BIN_COUNT,
    MAX_SOILS,
    ScanMetric,
    estimate_repeat_covariance,
)

# Noisy ends and water bands spoil up to a third of a field spectrum.
MIN_PLAUSIBLE_BAND_FRACTION = 0.6
# Division by a weak white reference never exceeds this; a fill value such as 1e31 does.
MAX_MAGNITUDE = 1e12
# Scans are compared at the bands where this fraction of them is plausible.
MIN_PLAUSIBLE_SCAN_FRACTION = 0.95
BLOCK_ROWS = 64


@dataclass(frozen=True)
class AveragedScans:
    """One spectrum per sample, in order of first appearance. The masks are per scan."""

    ids: list[str]
    spectra: Spectra
    rows: list[list[int]]
    usable: Mask
    scans: Spectra

    @cached_property
    def replicates(self) -> Replicates | None:
        rows, sample_indices, numbers = self._replicate_indices
        if not len(rows):
            return None
        return Replicates(
            scans=self.scans.select_rows(rows), owners=sample_indices, numbers=numbers
        )

    @cached_property
    def disagreeing(self) -> Mask:
        """The mask of scans that differ from their sample's others more than repeats should."""
        (rows, sample_indices, _), is_disagreeing = (
            self._replicate_indices,
            np.zeros(len(self.usable), dtype=bool),
        )
        if not len(rows):
            return is_disagreeing
        scans, signal = self.scans.values, self.scans.signal
        first_rows = [sample_rows[0] for sample_rows in self.rows if self.usable[sample_rows[0]]]
        soils = scans[
            [first_rows[index] for index in subsample_indices(len(first_rows), MAX_SOILS)]
        ]
        subsample = np.vstack([soils, scans[rows[subsample_indices(len(rows), MAX_SOILS)]]])
        if not (
            band_mask := is_plausible(subsample, signal).mean(axis=0) > MIN_PLAUSIBLE_SCAN_FRACTION
        ).any():
            return is_disagreeing
        binning = bin_bands(band_mask, BIN_COUNT)
        binned = compute_binned_absorbance(scans, binning, signal)[rows]
        covariance = estimate_repeat_covariance(binned, sample_indices)
        metric = ScanMetric.fit(compute_binned_absorbance(soils, binning, signal), covariance)
        is_disagreeing[rows] = metric.find_disagreeing(binned, sample_indices)
        return is_disagreeing

    @cached_property
    def _replicate_indices(self) -> Ints:
        """The row index, sample index and scan number of each replicate, shape (3, scans)."""
        indices = [
            (row, owner, number)
            for owner, rows in enumerate(self.rows)
            if len(rows) > 1 and self.usable[rows].sum() > 1
            for number, row in enumerate(rows, 1)
            if self.usable[row]
        ]
        return np.array(indices, np.int64).reshape(-1, 3).T


def group_rows_by_id(ids: Sequence[str]) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    for row, sample in enumerate(ids):
        rows.setdefault(sample, []).append(row)
    return rows


def find_usable_scans(spectra: Spectra) -> Mask:
    """Mark the scans that are mostly within the measurable range and have no fill value."""
    usable = np.empty(len(spectra), dtype=bool)
    for start in range(0, len(spectra), BLOCK_ROWS):
        block = spectra.values[start : start + BLOCK_ROWS]
        in_range = is_plausible(block, spectra.signal)
        if in_range.all():
            usable[start : start + BLOCK_ROWS] = block.any(axis=1)
        else:
            is_mostly_valid = (in_range & (block != 0)).mean(axis=1) >= MIN_PLAUSIBLE_BAND_FRACTION
            usable[start : start + BLOCK_ROWS] = is_mostly_valid & ~(
                np.abs(block) > MAX_MAGNITUDE
            ).any(axis=1)
    return usable


def average_scans(ids: Sequence[str], spectra: Spectra) -> AveragedScans:
    """Average each id's usable scans in absorbance. The result keeps the grid and signal.

    A sample with one usable scan keeps it unchanged, and one with none keeps its first scan.
    """
    groups, scans = group_rows_by_id(ids), spectra
    usable = find_usable_scans(spectra)
    if len(groups) < len(ids):
        values = np.empty((len(groups), len(spectra.grid)))
        for sample, rows in enumerate(groups.values()):
            usable_rows = [row for row in rows if usable[row]] or rows[:1]
            if len(usable_rows) == 1:
                values[sample] = spectra.values[usable_rows[0]]
            else:
                values[sample] = _average_in_absorbance(spectra.values[usable_rows], spectra.signal)
        spectra = Spectra(values=values, grid=spectra.grid, signal=spectra.signal)
    return AveragedScans(list(groups), spectra, list(groups.values()), usable, scans)


def _average_in_absorbance(scans: Floats, signal: Signal) -> Floats:
    absorbance = convert_signal(scans, signal, "absorbance")
    is_valid = is_plausible(scans, signal) & np.isfinite(absorbance)
    mean = convert_signal(_compute_masked_mean(absorbance, is_valid), "absorbance", signal)
    # At bands where no scan is plausible, use the plain mean rather than NaN.
    is_noise = ~is_valid.any(axis=0)
    mean[is_noise] = _compute_masked_mean(scans[:, is_noise], np.isfinite(scans[:, is_noise]))
    return mean


def _compute_masked_mean(values: Floats, mask: Mask) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.where(mask, values, 0).sum(axis=0) / mask.sum(axis=0)
