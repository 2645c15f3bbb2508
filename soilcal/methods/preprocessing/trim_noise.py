"""Removal of noisy and incomplete bands."""

from typing import ClassVar, Literal

import numpy as np
import scipy
from pydantic import Field

from soilcal.core.band_map import BandMap
from soilcal.core.errors import InputError
from soilcal.core.grid import Grid
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.numerics.folds import subsample_indices
from soilcal.methods.preprocessing.step import Layout, Linear, Operation, Step

MAX_SAMPLED_ROWS = 300
MAX_MISSING_FRACTION = 0.02
MAX_INTERIOR_NOISE = 0.3
# A band is dropped only if its noise is at least this multiple of the median band's.
MIN_NOISE_RATIO = 3


class TrimNoise(Step):
    """Remove noisy ends, very noisy ranges such as water bands, and bands that are often
    missing."""

    needs_data: ClassVar[bool] = True

    method: Literal["trim_noise"] = "trim_noise"
    threshold: float = Field(0.03, gt=0, le=1)
    """Bands are removed from each end while their band-to-band noise exceeds this fraction of the
    spread between samples."""

    def select_training_values(self, values: Floats, rows: Ints) -> Floats:
        values = values[rows[subsample_indices(len(rows), MAX_SAMPLED_ROWS)]]
        return values[np.isfinite(values).mean(axis=1) > 0.5]

    def fit(self, layout: Layout, values: Floats) -> tuple[Operation, Layout]:
        band_mask = np.isnan(values).sum(axis=0) <= max(1, MAX_MISSING_FRACTION * len(values))
        if not len(values) or not band_mask.any():
            raise InputError(
                "no_usable_spectra",
                "Nearly all bands have missing or impossible values. Check the dataset's signal.",
            )
        band_mask[band_mask] = self._find_low_noise_bands(
            values[:, band_mask], layout.grid.select_bands(band_mask)
        )
        band_map = BandMap.from_selection(np.flatnonzero(band_mask), len(band_mask))
        return Linear(band_map=band_map), Layout(layout.grid.select_bands(band_mask), layout.signal)

    def _find_low_noise_bands(self, values: Floats, grid: Grid) -> Mask:
        deviations = np.nan_to_num(values - np.nanmean(values, axis=0))
        spread = np.abs(deviations).mean(axis=0).clip(min=np.finfo(float).tiny)
        noise = np.zeros(len(grid))
        for segment in grid.segments:
            if segment.stop - segment.start > 2:
                # The second difference of white noise has six times its variance.
                roughness = np.abs(np.diff(deviations[:, segment], 2)).mean(axis=0) / np.sqrt(6)
                relative_noise = np.pad(roughness, 1, mode="edge") / spread[segment]
                noise[segment] = scipy.ndimage.uniform_filter1d(
                    relative_noise, max(3, len(grid) // 100), mode="nearest"
                )
        noise_floor = MIN_NOISE_RATIO * np.median(noise)
        first, last = np.flatnonzero(noise <= max(self.threshold, noise_floor))[[0, -1]]
        bands = np.arange(len(grid))
        interior_limit = max(MAX_INTERIOR_NOISE, self.threshold, noise_floor)
        return (bands >= first) & (bands <= last) & (noise <= interior_limit)
