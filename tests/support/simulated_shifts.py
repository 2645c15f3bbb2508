"""LimeSoDa's real soils, with simulated moisture and a simulated second instrument."""

from functools import cache

import numpy as np

from benchmarks.harness.spectral_shifts import load_task, shift_axis, with_values


@cache
def load_absorbance(name):
    """Return the absorbance spectra of a LimeSoDa field, and its organic matter values."""
    spectra, y = load_task(name, "SOM")
    return spectra.to_signal("absorbance"), y


def add_moisture(spectra, wet_fraction=1):
    """Darken the soils and add the water bands at 1450 and 1940 nm, by ±30% between soils."""
    nm = spectra.grid.positions
    water = 0.2 + 0.1 * np.exp(-(((nm - 1450) / 50) ** 2) / 2)
    water += 0.25 * np.exp(-(((nm - 1940) / 60) ** 2) / 2)
    amounts = np.random.default_rng(0).uniform(0.7, 1.3, (len(spectra), 1))
    return with_values(spectra, spectra.values + wet_fraction * amounts * water)


def change_instrument(spectra):
    """Apply a 3 nm axis shift, a 5% gain, a curved baseline and white noise to absorbance."""
    nm = spectra.grid.positions
    baseline = 0.03 + 0.02 * np.sin(4 * np.pi * (nm - nm.mean()) / np.ptp(nm))
    noise = np.random.default_rng(0).normal(0, 0.0002, spectra.values.shape)
    return with_values(spectra, 1.05 * shift_axis(spectra, 3).values + baseline + noise)
