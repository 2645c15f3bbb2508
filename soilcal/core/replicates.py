"""The individual scans behind averaged spectra."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from soilcal.core.numerics.arrays import Ints
from soilcal.core.numerics.folds import subsample_indices
from soilcal.core.serialization import SerializableRecord
from soilcal.core.spectra import Spectra

# A subset of this size estimates the scan-to-scan variation, and stays small beside its dataset.
MAX_SUBSET_SAMPLES, MAX_SUBSET_SCANS = 60, 4


class Replicates(SerializableRecord, record="Replicates"):
    """The usable scans of the samples that have several, grouped by sample."""

    scans: Spectra
    owners: Ints  # each scan's sample, as a row of the averages
    numbers: Ints  # its position among all of that sample's scans, from 1

    @classmethod
    def from_groups(cls, spectra: Spectra, groups: Ints) -> Self | None:
        """Take a subset of the rows that share a label in `groups`; None if no two rows do."""
        order = np.argsort(groups, kind="stable")
        rows = order[_select_subset(groups[order])]
        if not len(rows):
            return None
        sample_indices = groups[rows]
        numbers = np.arange(len(rows)) - np.searchsorted(sample_indices, sample_indices) + 1
        return cls(scans=spectra.select_rows(rows), owners=sample_indices, numbers=numbers)

    def take_subset(self) -> Self | None:
        """Return up to `MAX_SUBSET_SCANS` scans each of up to `MAX_SUBSET_SAMPLES` samples."""
        return self.from_groups(self.scans, self.owners)


def iter_by_scan_count(sample_indices: Ints) -> Iterator[Ints]:
    """Yield, for each scan count, the scan indices (samples, scans) of the samples with that count.

    `sample_indices` must be ascending.
    """
    _, starts, scan_counts = np.unique(sample_indices, return_index=True, return_counts=True)
    for scan_count in np.unique(scan_counts).tolist():
        yield starts[scan_counts == scan_count, None] + np.arange(scan_count)


def _select_subset(sample_indices: Ints) -> Ints:
    _, starts, scan_counts = np.unique(sample_indices, return_index=True, return_counts=True)
    repeated = np.flatnonzero(scan_counts > 1)
    samples = repeated[subsample_indices(len(repeated), MAX_SUBSET_SAMPLES)]
    offsets = np.arange(MAX_SUBSET_SCANS)
    return (starts[samples, None] + offsets)[offsets < scan_counts[samples, None]]
