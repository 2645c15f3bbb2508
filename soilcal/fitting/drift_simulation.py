"""Fitting of a `Drift` model from simulated changes of wavelength, resolution and baseline."""

import numpy as np
import scipy

from soilcal.core.binning import bin_bands, compute_binned_absorbance
from soilcal.core.numerics.arrays import Floats, Ints, find_finite_rows
from soilcal.core.numerics.folds import assign_folds
from soilcal.core.spectra import Spectra, convert_signal
from soilcal.model.drift import Drift
from soilcal.model.pipeline import WeightedEnsemble

BIN_COUNT, MIN_BINS = 250, 10
SIMULATED_ROW_COUNT = 100
FOLD_COUNT = 5
# Standard deviations: shift and stretch in axis units, blur in their square, gain as a fraction,
# baseline in absorbance.
SHIFT_SD, STRETCH_SD, BLUR_SD, GAIN_SD, BASELINE_SD = 2, 0.7, 8, 0.02, 0.01
BASELINE_HARMONICS = 16


def fit_drift(
    ensemble: WeightedEnsemble, spectra: Spectra, groups: Ints, seed: int
) -> Drift | None:
    """Fit the drift model of `ensemble` from its training spectra; None if it reads too few bands.

    Given the covariances of soils and of instrument changes, it has three least-squares estimates:
    of the total change in the prediction, and of the typical changes for the shift and the blur.
    """
    if (used_bands := ensemble.get_required_bands()).sum() < MIN_BINS:
        return None
    rng, signal = np.random.default_rng(seed), spectra.signal
    binning = bin_bands(used_bands, BIN_COUNT)
    subset = spectra.select_rows(rng.integers(len(spectra), size=SIMULATED_ROW_COUNT))
    amounts = rng.normal(size=(2, SIMULATED_ROW_COUNT))
    with np.errstate(all="ignore"):
        inputs = [subset.values, *_simulate_instrument_changes(subset, amounts, rng)]
        before, *after = (ensemble.predict(x, {})[0] for x in inputs)
        original, *binned = (compute_binned_absorbance(x, binning, signal) for x in inputs)
    dx, dy = np.concatenate(np.array(binned) - original), np.nan_to_num(np.array(after) - before)
    responses = np.zeros((*dy.shape, 1 + len(amounts)))
    responses[:, :, 0] = dy
    for kind, amount in enumerate(amounts):
        responses[kind, :, kind + 1] = amount * np.linalg.norm(dy[kind]) / np.linalg.norm(amount)
    dx[~find_finite_rows(dx)] = 0
    scatter, cross = dx.T @ dx / len(dx), dx.T @ np.concatenate(responses) / len(dx)

    def solve_weights(absorbance: Floats) -> tuple[Floats, Floats]:
        centred = absorbance - (mean := absorbance.mean(axis=0))
        noise = np.diag(_estimate_noise_variances(centred))
        covariance = centred.T @ centred / len(absorbance) + noise
        weights = scipy.linalg.cho_solve(scipy.linalg.cho_factor(covariance + scatter), cross)
        return weights, -mean @ weights

    soil_absorbance = compute_binned_absorbance(spectra.values, binning, signal)
    folds = assign_folds(groups, FOLD_COUNT, seed)
    drift_estimates = np.empty((len(soil_absorbance), cross.shape[1]))
    for validation_mask in folds == np.unique(folds)[:, None]:
        weights, offsets = solve_weights(soil_absorbance[~validation_mask])
        drift_estimates[validation_mask] = soil_absorbance[validation_mask] @ weights + offsets
    weights, offsets = solve_weights(soil_absorbance)
    noise = np.sqrt(np.mean(drift_estimates**2, axis=0))
    return Drift(binning=binning, signal=signal, weights=weights, offsets=offsets, noise=noise)


def _simulate_instrument_changes(
    spectra: Spectra, amounts: Floats, rng: np.random.Generator
) -> list[Floats]:
    """Return three copies of the rows, with changed axis, resolution, and gain and baseline."""
    absorbance, grid = spectra.to_signal("absorbance").values, spectra.grid
    slope, curvature = np.zeros((2, *absorbance.shape))
    for segment in (segment for segment in grid.segments if segment.stop - segment.start > 1):
        smooth = scipy.ndimage.gaussian_filter1d(
            absorbance[:, segment], 1.5, axis=1, mode="nearest"
        )
        slope[:, segment] = np.gradient(smooth, grid.positions[segment], axis=1)
        curvature[:, segment] = np.gradient(slope[:, segment], grid.positions[segment], axis=1)
    relative_positions = (grid.positions - grid.positions[0]) / np.ptp(grid.positions)
    shift, blur = amounts[:, :, None]
    stretch, gain = rng.normal(size=(2, SIMULATED_ROW_COUNT, 1))
    harmonics = np.arange(BASELINE_HARMONICS)
    amplitudes = rng.normal(size=(SIMULATED_ROW_COUNT, BASELINE_HARMONICS)) / (1 + harmonics) ** 1.5
    changes = (
        slope * (SHIFT_SD * shift + STRETCH_SD * stretch * (2 * relative_positions - 1)),
        curvature * BLUR_SD * blur,
        absorbance * GAIN_SD * gain
        + BASELINE_SD * amplitudes @ np.cos(np.pi * harmonics[:, None] * relative_positions),
    )
    return [
        convert_signal(absorbance + np.nan_to_num(change), "absorbance", spectra.signal)
        for change in changes
    ]


def _estimate_noise_variances(centred: Floats) -> Floats:
    """Estimate each bin's noise variance by fourth differences, as a covariance regulariser."""
    variances = np.mean(np.diff(centred, 4, axis=1) ** 2, axis=0) / 70
    return np.pad(variances, 2, mode="edge") * min(1, 100 / len(centred)) + 1e-12
