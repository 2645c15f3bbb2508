"""Detection of readings that are not soil: dark frames, reference panels and noise.

No model exists when sites are proposed, so each reading is compared with the run's median reading.
The limits are wide: excluding an unusual soil would bias the field's mean.
"""

import numpy as np

from soilcal.core.binning import bin_bands, to_absorbance
from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.core.numerics.folds import subsample_indices
from soilcal.core.spectra import Spectra, is_plausible

BIN_COUNT = 33
# With fewer bands, only the level is tested.
MIN_BANDS_FOR_SHAPE = 20
MAX_REFERENCE_READINGS = 5000
READING_CHUNK_SIZE = 20_000
# In absorbance: 16 times darker or brighter than the median reading.
MAX_ABSORBANCE_DIFFERENCE = 1.2
# Of a reading's slopes against the median reading's: correlation and regression coefficient.
MIN_CORRELATION, MIN_RELIEF = 0.3, 0.08
# Below this median correlation the readings share no shape, and shape is not tested.
MIN_MEDIAN_CORRELATION = 0.7
# Noise is the median second difference over the standard deviation of the bins. White noise has
# 1.65 or more. A reading must exceed both the absolute limit and the multiple of the run's median.
MAX_NOISE, MAX_NOISE_RATIO = 0.3, 5
MAX_SPREAD_RATIO = 3
EPSILON = 1e-9


def compute_screen_features(spectra: Spectra) -> Floats:
    """Return (readings, 1 + bins): the median absolute second difference, and binned absorbance."""
    is_valid = is_plausible(spectra.values, spectra.signal)
    absorbance = np.where(is_valid, to_absorbance(spectra.values, spectra.signal), np.nan)
    binning = bin_bands(np.ones(len(spectra.grid), bool), BIN_COUNT)
    with np.errstate(invalid="ignore"):
        bins = binning.apply(np.nan_to_num(absorbance)) / binning.apply(is_valid.astype(float))
    roughness = np.zeros(len(spectra))
    if len(spectra.grid) >= MIN_BANDS_FOR_SHAPE:
        roughness = _compute_median(np.abs(np.diff(absorbance, 2)), axis=1)
    return np.column_stack([roughness, bins])


def find_non_soil(features: Floats) -> Mask:
    """Flag non-soil readings, given `compute_screen_features` of all usable readings of a run."""
    if not len(features):
        return np.zeros(0, bool)
    reference_bins = features[subsample_indices(len(features), MAX_REFERENCE_READINGS), 1:]
    chunks = np.array_split(features, 1 + len(features) // READING_CHUNK_SIZE)
    level, noise, correlation, relief = np.hstack(
        [_compute_statistics(chunk, np.diff(reference_bins)) for chunk in chunks]
    )
    non_soil = np.abs(level - np.median(level)) > MAX_ABSORBANCE_DIFFERENCE
    if reference_bins.shape[1] >= MIN_BANDS_FOR_SHAPE:
        non_soil |= noise > max(MAX_NOISE, MAX_NOISE_RATIO * np.median(noise))
        if np.median(correlation) >= MIN_MEDIAN_CORRELATION:
            non_soil |= (correlation < MIN_CORRELATION) | (relief < MIN_RELIEF)
    return non_soil


def _compute_statistics(features: Floats, reference_slopes: Floats) -> Floats:
    """Return level, noise, correlation and relief, (4, readings). With few bands, only level."""
    roughness, bins = features[:, 0], features[:, 1:]
    statistics = np.zeros((4, len(bins)))
    statistics[0] = _compute_median(bins, axis=1)
    if bins.shape[1] >= MIN_BANDS_FOR_SHAPE:
        statistics[1] = roughness / np.maximum(np.nanstd(bins, axis=1), EPSILON)
        statistics[2:] = _compare_slopes(np.diff(bins), reference_slopes)
    return statistics


def _compare_slopes(slopes: Floats, reference_slopes: Floats) -> tuple[Floats, Floats]:
    """Return each row's correlation with, and coefficient on, the median of `reference_slopes`.

    Columns that vary far more than the others, such as noisy ends and water bands, are scaled down.
    """
    median = _compute_median(reference_slopes, axis=0)
    spread = _compute_median(np.abs(reference_slopes - median), axis=0)
    spread_limit = MAX_SPREAD_RATIO * np.median(spread) + EPSILON
    weights = np.where(np.isnan(slopes), 0, (spread_limit / np.maximum(spread, spread_limit)) ** 2)
    rows, reference = (
        weights * (values - np.average(values, axis=1, weights=weights**2 + EPSILON)[:, None])
        for values in (np.nan_to_num(slopes), np.broadcast_to(median, slopes.shape))
    )
    product = np.vecdot(rows, reference)
    row_norm, reference_norm = (np.linalg.norm(x, axis=1) + EPSILON for x in (rows, reference))
    return product / row_norm / reference_norm, product / reference_norm**2


def _compute_median(values: Floats, axis: int) -> Floats:
    """Return the lower median, ignoring NaN; 0 where all values are NaN."""
    middle = (np.sum(~np.isnan(values), axis, keepdims=True) - 1).clip(0) // 2
    return np.nan_to_num(np.take_along_axis(np.sort(values, axis), middle, axis).squeeze(axis))
