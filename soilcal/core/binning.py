"""Averaging of spectra into a few bins, which reduces noise and the cost of distances."""

import math

import numpy as np
from scipy import sparse

from soilcal.core.band_map import BandMap
from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.core.spectra import FULL_SCALE, Signal

MIN_REFLECTANCE = 1e-4


def bin_bands(band_mask: Mask, max_bins: int) -> BandMap:
    """Build a map that averages the bands in `band_mask` into at most `max_bins` equal bins."""
    bands = np.flatnonzero(band_mask)
    bins = np.arange(len(bands)) * min(max_bins, len(bands)) // len(bands)
    weights = 1 / np.bincount(bins)[bins]
    return BandMap.from_matrix(
        sparse.coo_array((weights, (bins, bands)), shape=(bins[-1] + 1, len(band_mask)))
    )


def compute_binned_absorbance(values: Floats, binning: BandMap, signal: Signal) -> Floats:
    """Convert `values` (rows, bands) to binned absorbance (rows, bins)."""
    return to_absorbance(binning.apply(values), signal)


def to_absorbance(values: Floats, signal: Signal) -> Floats:
    """Convert to absorbance, clipping at `MIN_REFLECTANCE` so that the result is finite."""
    if signal == "absorbance":
        return values
    full_scale = FULL_SCALE[signal]
    return math.log10(full_scale) - np.log10(np.maximum(values, MIN_REFLECTANCE * full_scale))
