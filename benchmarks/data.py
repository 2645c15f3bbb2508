"""Inputs of any size, for timing only: noisy mixtures of pairs of real soils."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.interpolate import make_interp_spline
from scipy.signal import savgol_filter

from benchmarks.harness.reference_data import load_soils
from benchmarks.harness.veris_files import iter_veris_lines
from soilcal.core.spectra import Spectra
from soilcal.methods.regression.regressor import Training

SPECTRAL_NOISE = 2e-4
LABORATORY_NOISE = 0.05
TARGET = "total_carbon"


@dataclass(frozen=True)
class SyntheticSoils:
    positions: np.ndarray
    absorbance: np.ndarray
    properties: dict[str, np.ndarray]

    def to_table(self):
        ids = {"sample_id": [f"S{row}" for row in range(len(self.absorbance))]}
        bands = pl.from_numpy(self.absorbance, [f"{nm:g}" for nm in self.positions], orient="row")
        return pl.DataFrame(ids | self.properties).hstack(bands)

    def write_csv(self, path):
        self.to_table().write_csv(path, float_precision=6)
        return path

    def write_run(self, path, points):
        """Write a Veris export of `points` readings 2 m apart, cycling through the spectra."""
        spectra = Spectra.from_arrays(self.absorbance, self.positions, "absorbance")
        with path.open("w", newline="") as file:
            file.writelines(iter_veris_lines(spectra, *make_track(points)))
        return path


def make_track(points):
    passes, steps = np.divmod(np.arange(points), min(500, points // 4))
    return -97.6 + 2e-4 * passes, 38.8 + 2e-5 * steps


def make_mixtures(samples, bands, source="geeves", properties=(TARGET, "clay"), seed=0):
    dataset, rng = load_soils(source), np.random.default_rng(seed)
    measured = np.column_stack([dataset.numbers[name].values for name in properties])
    is_complete = np.isfinite(measured).all(axis=1)
    source_positions = dataset.spectra.grid.positions
    positions = np.linspace(
        max(source_positions[0], 400), source_positions[-1], bands, endpoint=False
    ).round(2)
    source_spectra = dataset.spectra.to_signal("absorbance").values
    source_spectra = np.ascontiguousarray(
        make_interp_spline(source_positions, source_spectra, k=1, axis=1)(positions)
    )
    first, second = rng.choice(np.flatnonzero(is_complete), (2, samples))
    fraction = rng.random((samples, 1))
    x, y = (
        fraction * values[first] + (1 - fraction) * values[second]
        for values in (source_spectra, measured)
    )
    x += rng.normal(0, SPECTRAL_NOISE, x.shape)
    y *= rng.lognormal(0, LABORATORY_NOISE, y.shape)
    return SyntheticSoils(positions, x, dict(zip(properties, y.T.copy(), strict=True)))


def make_training(x, y, seed=0):
    x = np.ascontiguousarray(x)
    return Training(x, y, np.arange(len(y)), np.arange(x.shape[1], dtype=float), seed)


def make_mixture_training(samples, bands, derivative=1):
    soils = make_mixtures(samples, bands + derivative)
    return make_training(np.diff(soils.absorbance, derivative), soils.properties[TARGET])


def make_regional_training(quick):
    """Return training data of the size used in the `regional-library` paper."""
    return make_mixture_training(120, 30) if quick else make_mixture_training(1430, 410)


def load_real_training(name, target, bands):
    """Return real spectra as SNV first derivatives on `bands` bands, with their `target` values."""
    dataset = load_soils(name)
    y, x = dataset.numbers[target].values, dataset.spectra.to_signal("absorbance").values
    x = standardize(savgol_filter(x, 11, 2, deriv=1), axis=1)
    band_indices = np.linspace(0, x.shape[1] - 1, bands + 2)[1:-1].astype(int)
    return make_training(x[np.isfinite(y)][:, band_indices], y[np.isfinite(y)])


def standardize(values, axis=0):
    centred = values - values.mean(axis, keepdims=True)
    return centred / centred.std(axis, ddof=1, keepdims=True)
