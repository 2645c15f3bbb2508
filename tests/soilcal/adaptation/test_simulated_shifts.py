"""Adaptation of LimeSoDa's real soils to simulated moisture and a simulated second instrument."""

from functools import cache

import numpy as np
import pytest

from benchmarks.harness.simulated_datasets import calibrate_dataset, make_dataset
from benchmarks.harness.spectral_shifts import DERIVATIVE_PLSR
from soilcal.adaptation.pairs import propose_pairs
from tests.support.adaptation_data import adapt_parent
from tests.support.simulated_shifts import add_moisture, change_instrument, load_absorbance

pytestmark = [
    pytest.mark.parametrize("shift", [add_moisture, change_instrument]),
    pytest.mark.parametrize("method", ["weighted_refit", "direct_standardisation"]),
]


@cache
def fit_parent():
    """Return a model of two thirds of SP.231, its dataset, and the rows of the other third."""
    spectra, y = load_absorbance("limesoda_sp231")
    is_test = np.arange(len(y)) % 3 == 0
    dataset = make_dataset(spectra.values, spectra.grid.positions, y=y)
    dataset = dataset.select_rows(np.flatnonzero(~is_test))
    return calibrate_dataset(dataset, recipe=DERIVATIVE_PLSR), dataset, np.flatnonzero(is_test)


@cache
def adapt_and_predict(shift, method):
    """Adapt on 20 proposed pairs. Return the estimate for the shifted test soils, and their y."""
    (parent, dataset, test_rows), (spectra, y) = fit_parent(), load_absorbance("limesoda_sp231")
    scans = make_dataset(shift(spectra).values, spectra.grid.positions)
    pair_rows = np.flatnonzero(np.isin(scans.ids, propose_pairs(parent, dataset, 20)))
    child = adapt_parent(scans.select_rows(pair_rows), dataset, parent, method=method)
    return child.estimate(scans.spectra.select_rows(test_rows)).targets["y"], y[test_rows]


def test_adapted_model_accepts_shifted_soils(shift, method):
    estimate, _ = adapt_and_predict(shift, method)
    assert np.isfinite(estimate.value).mean() >= 0.9


def test_adapted_intervals_cover_shifted_soils(shift, method):
    estimate, y = adapt_and_predict(shift, method)
    assert np.mean((y < estimate.lower) | (estimate.upper < y)) <= 0.15


def test_adapted_rmse_is_close_to_the_unshifted_rmse(shift, method):
    estimate, y = adapt_and_predict(shift, method)
    parent, _, test_rows = fit_parent()
    unshifted = load_absorbance("limesoda_sp231")[0].select_rows(test_rows)
    parent_errors = parent.estimate(unshifted).targets["y"].value - y
    assert np.nanmean((estimate.value - y) ** 2) < 1.25**2 * np.nanmean(parent_errors**2)
