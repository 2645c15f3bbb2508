"""Detection of soils that are wetter than the training samples.

Clay also deepens the water band, so its depth is compared with the depth predicted from bands
that water barely affects. That regression is fitted to the training spectra, moist or dry.
"""

from typing import Self

import numpy as np

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.core.serialization import SerializableRecord

# In nm: (left shoulder, centre, right shoulder). The second band is for sensors with a shorter
# range.
WATER_BANDS = ((1850, 1940, 2130), (1320, 1450, 1630))
MAX_BAND_OFFSET_NM = 30
DRY_WINDOWS = ((450, 1300), (2150, 2300))
PENALTIES = 10.0 ** np.arange(-7, 1)
# The limit, in held-out standard deviations; with VARIANCE_DOUBLING_ROWS rows the variance is
# doubled.
LIMIT_DEVIATIONS, VARIANCE_DOUBLING_ROWS = 3.3, 10
# Training rows are shifted by this in both directions, so that a wavelength shift is not read as
# water.
SHIFT_NM = 2
# In absorbance. Air-dry soil varies by less than this from day to day.
MIN_LIMIT = 0.01


class MoistureCheck(SerializableRecord, record="Moisture"):
    """A limit on the water band's excess depth: binned absorbance @ `weights` + `offset`."""

    weights: Floats
    offset: float
    limit: float

    @classmethod
    def fit(cls, binned: Floats, nm: Floats, folds: Ints) -> Self | None:
        """Fit to `binned` absorbance (rows, bins) at `nm`; None without a water band."""
        if (depth_weights := _compute_depth_weights(nm)) is None:
            return None
        dry_windows = [(nm > low) & (nm < high) for low, high in DRY_WINDOWS]
        dry_bins = np.any(dry_windows, axis=0) & (depth_weights == 0)
        shifts = SHIFT_NM * np.gradient(binned, nm, axis=1)
        augmented = np.vstack([binned + shifts, binned - shifts])
        x, y = augmented[:, dry_bins], augmented @ depth_weights
        errors = np.empty((len(y), len(PENALTIES)))
        for test_mask in np.tile(folds, 2) == np.unique(folds)[:, None]:
            slopes, offsets = _fit_ridge_path(x[~test_mask], y[~test_mask])
            errors[test_mask] = y[test_mask, None] - x[test_mask] @ slopes - offsets
        deviations = np.sqrt(np.mean(errors**2, axis=0))
        best_index, (slopes, offsets) = deviations.argmin(), _fit_ridge_path(x, y)
        depth_weights[dry_bins] = -slopes[:, best_index]
        allowance = np.sqrt(1 + VARIANCE_DOUBLING_ROWS / len(binned))
        limit = LIMIT_DEVIATIONS * deviations[best_index] * allowance
        return cls(weights=depth_weights, offset=-offsets[best_index], limit=max(limit, MIN_LIMIT))


def _compute_depth_weights(nm: Floats) -> Floats | None:
    """Return weights that give the water band's height above the line between its shoulders."""
    for band in WATER_BANDS:
        left, centre, right = bins = np.abs(nm - np.array(band)[:, None]).argmin(axis=1)
        if (np.abs(nm[bins] - band) <= MAX_BAND_OFFSET_NM).all():
            fraction, weights = (nm[centre] - nm[left]) / (nm[right] - nm[left]), np.zeros(len(nm))
            weights[bins] = fraction - 1, 1, -fraction
            return weights
    return None


def _fit_ridge_path(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return ridge coefficients (columns, penalties) and an intercept for each of `PENALTIES`."""
    mean = x.mean(axis=0)
    eigenvalues, vectors = np.linalg.eigh((x - mean).T @ (x - mean))
    penalized_eigenvalues = eigenvalues[:, None] + PENALTIES * eigenvalues.max(initial=1e-12)
    slopes = vectors @ (((y - y.mean()) @ (x - mean) @ vectors)[:, None] / penalized_eigenvalues)
    return slopes, y.mean() - mean @ slopes
