"""Simulated repeat scans of real soils, as a hand-held 1350-2490 nm spectrometer gives them."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from benchmarks.harness.spectral_shifts import (
    DERIVATIVE_PLSR,
    draw_different_pairs,
    fit_model,
    load_task,
    predict_under_one_id,
)
from soilcal.core.grid import Grid
from soilcal.core.numerics.folds import subsample_indices
from soilcal.core.spectra import Spectra
from soilcal.datasets.averaging import average_scans

# NeoSpectra's axis: evenly spaced in wavenumber.
GRID = Grid.from_positions(np.sort(1e7 / np.arange(7407, 4016, -13.6)), "nm")
# Standard deviations per scan at noise level 1. Offset, tilt and curvature are in absorbance.
GAIN, OFFSET, TILT, CURVATURE = 0.04, 0.02, 0.005, 0.002
# In reflectance, at the centre of the axis. Both triple towards its ends.
WHITE_NOISE_SD, SMOOTH_NOISE_SD = 0.001, 0.0005
# The subsample's variation, as a fraction of the variation between the set's soils.
HETEROGENEITY = 0.08
MAX_SOILS, SAMPLE_COUNT = 450, 300


def simulate_scans(soils, rows, noise_level, seed):
    """Simulate one scan per entry of `rows`, which index `soils` (absorbance on `GRID`)."""
    random, rows = np.random.default_rng(seed), np.ravel(rows)
    axis, scan_count = np.linspace(-1, 1, len(GRID)), len(rows)
    # Some scans are worse than others, as when the window touches the soil poorly.
    scale = noise_level * random.lognormal(0, 0.3, (scan_count, 1))
    first, second = soils.values[random.integers(len(soils), size=(2, scan_count))]
    absorbance = soils.values[rows] + scale * HETEROGENEITY * (first - second) / np.sqrt(2)
    gain, offset, tilt, curvature = scale * random.normal(size=(4, scan_count, 1))
    absorbance *= 1 + GAIN * gain
    absorbance += OFFSET * offset + TILT * tilt * axis + CURVATURE * curvature * axis**2
    white, smooth = random.normal(size=(2, *absorbance.shape))
    smooth = gaussian_filter1d(smooth, 6, axis=1)
    noise = (
        scale
        * (1 + 2 * axis**4)
        * (WHITE_NOISE_SD * white + SMOOTH_NOISE_SD * smooth / smooth.std())
    )
    reflectance = np.maximum(10**-absorbance + noise, 1e-3)
    return Spectra(values=-np.log10(reflectance), grid=GRID, signal="absorbance")


class HandheldTask:
    """A model of 60% of a set's soils, each the mean of `scan_count` scans, and the other soils."""

    def __init__(self, name, target, noise_level, scan_count, recipe=DERIVATIVE_PLSR):
        spectra, y = load_task(name, target)
        rows = np.flatnonzero(np.isfinite(y))
        rows = rows[subsample_indices(len(rows), MAX_SOILS)]
        self.soils, self.y = (
            spectra.select_rows(rows).to_signal("absorbance").to_grid(GRID),
            y[rows],
        )
        self.noise_level = noise_level
        self.held_out = np.random.default_rng(1).random(len(rows)) < 0.4
        scan_rows = np.repeat(np.flatnonzero(~self.held_out), scan_count)
        scans = simulate_scans(self.soils, scan_rows, noise_level, seed=0)
        samples = average_scans(scan_rows.astype(str).tolist(), scans)
        repeat_scans = samples.replicates and samples.replicates.take_subset()
        self.model = fit_model(samples.spectra, self.y[~self.held_out], recipe, repeat_scans)

    def predict_repeats(self, scan_count):
        """Return the estimate for test soils scanned `scan_count` times, and their values."""
        rows = np.resize(np.flatnonzero(self.held_out), SAMPLE_COUNT)
        return self._predict(np.repeat(rows[:, None], scan_count, axis=1)), self.y[rows]

    def predict_mixtures(self, scan_counts):
        """Return the estimate for pairs of different soils, with `scan_counts` scans of each."""
        pairs = draw_different_pairs(self.y, self.held_out, SAMPLE_COUNT)
        return self._predict(np.repeat(pairs, scan_counts, axis=1))

    def _predict(self, rows):
        scans = simulate_scans(self.soils, rows, self.noise_level, seed=rows.shape[1])
        return predict_under_one_id(self.model, scans, np.arange(rows.size).reshape(rows.shape))
