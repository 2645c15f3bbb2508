"""Detection of test samples that were in a version's calibration set."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import scipy

from soilcal.core.dataset import Dataset
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.spectra import Spectra
from soilcal.core.units import find_property
from soilcal.model.calibration import ROW_CHUNK_SIZE, Calibration

FINGERPRINT_BAND_COUNT = 16
# In reflectance. A scan that was rounded to four decimals still matches.
SCAN_TOLERANCE = 1.2e-4
VALUE_RELATIVE_TOLERANCE = 1e-6
# The same tolerance as RMS absorbance within a domain's subspace, where rounding averages out.
MAX_SCORE_DISTANCE = 5e-5

IndependenceCheck = Literal["checked", "scans_only", "unchecked"]


class CalibrationSamples:
    """A calibration's samples, matched by scan, or by id together with laboratory value.

    An id alone is not enough: two surveys may both number their soils from 1. A calibration that
    was exported without its samples matches scans by the scores that its predictors store.
    """

    def __init__(
        self,
        calibration: Calibration,
        datasets: Sequence[Dataset] = (),
        ancestor: Calibration | None = None,
    ) -> None:
        """Index the calibration's samples.

        Args:
            calibration: The calibration whose samples are to be recognised.
            datasets: Its datasets. Without them, only the ids and values in its diagnostics match.
            ancestor: A calibration that it was adapted from, whose samples also match.
        """
        self._ancestor = CalibrationSamples(ancestor) if ancestor else None
        self._calibration, self._grid = calibration, calibration.mean.grid
        used_bands = np.flatnonzero(calibration.used_bands)
        self._bands = used_bands[
            np.linspace(0, len(used_bands) - 1, FINGERPRINT_BAND_COUNT).astype(int)
        ]
        self._scans = {
            name: np.empty((0, FINGERPRINT_BAND_COUNT)) for name in calibration.predictors
        }
        self._values = {
            name: {
                sample.id: sample.observed for sample in target.random_held_out or target.held_out
            }
            for name, target in calibration.diagnostics.targets.items()
        }
        for dataset in datasets:
            scans = self._compute_fingerprints(dataset.spectra)
            for name, target in calibration.description.targets.items():
                if find_property(name, dataset.numbers):
                    values = dataset.get_target(name).to_unit(name, target.unit).values
                    measured_rows = np.flatnonzero(~np.isnan(values))
                    self._values[name] |= {dataset.ids[row]: values[row] for row in measured_rows}
                    self._scans[name] = np.vstack([self._scans[name], scans[measured_rows]])

    def match_samples(
        self, name: str, ids: Sequence[str], spectra: Spectra, values: Floats
    ) -> Mask:
        """Return a (samples,) mask of those that were in the calibration set of the target `name`.

        `values` has their laboratory values, (samples,), in the model's unit.
        """
        calibration_values = np.array(
            [self._values[name].get(sample_id, np.nan) for sample_id in ids]
        )
        is_match = np.isclose(calibration_values, values, rtol=VALUE_RELATIVE_TOLERANCE, atol=0)
        calibration_scans, scans = self._scans[name], self._compute_fingerprints(spectra)
        is_finite = np.isfinite(scans).all(axis=1)
        tree = scipy.spatial.KDTree(calibration_scans[np.isfinite(calibration_scans).all(axis=1)])
        is_match[is_finite] |= tree.query(scans[is_finite], p=np.inf)[0] < SCAN_TOLERANCE
        if not self._calibration.description.includes_samples:
            predictor = self._calibration.predictors[name]
            points = np.vstack([predictor.domain.subspace.points, predictor.intervals.points])
            is_match |= _match_scores(self._calibration, name, spectra, points) >= 0
        if self._ancestor:
            is_match |= self._ancestor.match_samples(name, ids, spectra, values)
        return is_match

    def get_independence_check(self, name: str) -> IndependenceCheck:
        """Return how completely `match_samples` recognises the samples of the target `name`."""
        calibration = self._calibration
        if calibration.description.includes_samples:
            return self._ancestor.get_independence_check(name) if self._ancestor else "checked"
        # Scores are stored for a limited number of scans. With corrections, they come from
        # cross-validation fits, and the final fit does not reproduce them.
        point_count = len(calibration.predictors[name].domain.subspace.points)
        is_complete = point_count >= calibration.description.targets[name].samples
        return "scans_only" if is_complete and not calibration.corrections else "unchecked"

    def _compute_fingerprints(self, spectra: Spectra) -> Floats:
        starts = range(0, len(spectra), ROW_CHUNK_SIZE)
        blocks = (spectra.select_rows(slice(start, start + ROW_CHUNK_SIZE)) for start in starts)
        aligned = (block.to_signal("reflectance").to_grid(self._grid) for block in blocks)
        return np.vstack([block.values[:, self._bands] for block in aligned])


def find_held_out_errors(calibration: Calibration, name: str, spectra: Spectra) -> Floats:
    """Return each row's absolute validation error for the target `name`, matching rows by scan.

    The error is NaN for a row that is not a calibration scan.
    """
    intervals = calibration.predictors[name].intervals
    indices = _match_scores(calibration, name, spectra, intervals.points)
    return np.where(indices >= 0, intervals.errors[indices], np.nan)


def _match_scores(calibration: Calibration, name: str, spectra: Spectra, points: Floats) -> Ints:
    """Return, for each row, the index of the entry of `points` that is the same scan, or -1."""
    domain, tree = calibration.predictors[name].domain, scipy.spatial.KDTree(points)
    max_distance = MAX_SCORE_DISTANCE * np.sqrt(len(domain.subspace.mean))
    indices = np.full(len(spectra), -1)
    for start in range(0, len(spectra), ROW_CHUNK_SIZE):
        values = calibration.prepare_inputs(
            spectra.select_rows(slice(start, start + ROW_CHUNK_SIZE))
        )
        with np.errstate(all="ignore"):
            scores = domain.compute_distances(values).scores
        rows = np.flatnonzero(np.isfinite(scores).all(axis=1))
        distances, nearest = tree.query(scores[rows])
        indices[start + rows] = np.where(distances < max_distance, nearest, -1)
    return indices
