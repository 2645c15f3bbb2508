"""Status and interval coverage of LimeSoDa's real soils under simulated shifts.

`test_shifts.py` has the same checks on measured shifts, and needs the reference data.
"""

from functools import cache

import numpy as np
import pytest

from benchmarks.harness.simulated_datasets import calibrate_dataset, make_dataset, simulate_soils
from benchmarks.harness.spectral_shifts import (
    compute_outcomes,
    draw_different_pairs,
    fit_three_folds,
    predict_under_one_id,
    shift_axis,
    simulate_panel,
)
from soilcal.model.estimates import OK
from tests.support.simulated_shifts import add_moisture, change_instrument, load_absorbance

MAX_MISS_RATE = 0.15
# SL.125 covers the water band at 1940 nm. SP.231 ends at 1700 nm, and has only that at 1450 nm.
for_each_field = pytest.mark.parametrize("name", ["limesoda_sl125", "limesoda_sp231"])


@cache
def fit_fold_models(name):
    return fit_three_folds(*load_absorbance(name))


def compute_outcome_rates(name, shift=lambda spectra: spectra):
    spectra, y = load_absorbance(name)
    outcomes = compute_outcomes(fit_fold_models(name), shift(spectra), y)
    return {outcome: mask.mean() for outcome, mask in outcomes.items()}


def estimate_shifted(name, shift):
    model, _ = fit_fold_models(name)[0]
    return model.estimate(shift(load_absorbance(name)[0])).targets["y"]


def mislabel_as_absorbance(spectra):
    return spectra.to_signal("reflectance").model_copy(update={"signal": "absorbance"})


@for_each_field
def test_unshifted_soils_are_ok(name):
    rates = compute_outcome_rates(name)
    assert rates["ok"] >= 0.95
    assert rates["given and wrong"] <= MAX_MISS_RATE


@for_each_field
@pytest.mark.parametrize("wet_fraction", [0.1, 0.25, 0.5, 1])
def test_moisture_keeps_the_miss_rate_low(name, wet_fraction):
    rates = compute_outcome_rates(name, lambda spectra: add_moisture(spectra, wet_fraction))
    assert rates["given and wrong"] <= MAX_MISS_RATE


@for_each_field
def test_moist_soil_is_detected(name):
    rates = compute_outcome_rates(name, lambda spectra: add_moisture(spectra, 0.5))
    assert rates["looks moist"] >= 0.99


@for_each_field
def test_wet_soil_is_rejected_with_drying_advice(name):
    estimate = estimate_shifted(name, add_moisture)
    assert np.isnan(estimate.value).all()
    assert "dry it and scan again" in estimate.reasons[0][0].message


def test_model_of_moist_soil_accepts_moist_soil():
    spectra, y = load_absorbance("limesoda_sp231")
    moist = add_moisture(spectra, 0.5)
    outcomes = compute_outcomes(fit_three_folds(moist, y), moist, y)
    assert outcomes["ok"].mean() >= 0.95
    assert outcomes["given and wrong"].mean() <= MAX_MISS_RATE


@for_each_field
def test_second_instrument_is_flagged(name):
    rates = compute_outcome_rates(name, change_instrument)
    assert rates["ok"] == 0
    assert rates["given and wrong"] <= MAX_MISS_RATE


@for_each_field
@pytest.mark.parametrize("offset_nm", [2, -5])
def test_wavelength_shift_keeps_the_miss_rate_low(name, offset_nm):
    rates = compute_outcome_rates(name, lambda spectra: shift_axis(spectra, offset_nm))
    assert rates["given and wrong"] <= MAX_MISS_RATE


@for_each_field
@pytest.mark.parametrize("reflectance", [0.99, 0.4])
def test_reference_panel_is_rejected_as_featureless(name, reflectance):
    estimate = estimate_shifted(name, lambda spectra: simulate_panel(spectra, reflectance))
    assert np.isnan(estimate.value).all()
    codes = {reason.code for reasons in estimate.reasons.values() for reason in reasons}
    assert codes == {"featureless_spectrum"}


@for_each_field
def test_reflectance_declared_as_absorbance_is_rejected(name):
    assert np.isnan(estimate_shifted(name, mislabel_as_absorbance).value).all()


def test_reflectance_declared_as_absorbance_is_reported_as_inverted():
    x, y = simulate_soils(60)
    dataset = make_dataset(x, y=y)
    estimates = calibrate_dataset(dataset).estimate(mislabel_as_absorbance(dataset.spectra))
    codes = [reasons[0].code for reasons in estimates.targets["y"].reasons.values()]
    assert codes.count("inverted_spectrum") > 0.8 * len(y)


def predict_mixed_soils():
    spectra, y = load_absorbance("limesoda_sp231")
    model, test_mask = fit_fold_models("limesoda_sp231")[0]
    pairs = draw_different_pairs(y, test_mask)
    return predict_under_one_id(model, spectra, pairs), y[pairs.T]


def test_two_soils_under_one_id_are_flagged():
    estimate, _ = predict_mixed_soils()
    assert np.mean(estimate.status == OK) <= 0.05


def test_interval_of_two_soils_under_one_id_covers_both():
    estimate, pair_values = predict_mixed_soils()
    assert np.mean((pair_values < estimate.lower) | (estimate.upper < pair_values)) <= MAX_MISS_RATE
