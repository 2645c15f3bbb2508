"""Interval coverage and status under moisture, instrument changes and non-soil spectra."""

from functools import cache

import numpy as np
import pytest

from benchmarks.harness.reference_data import load_soils
from benchmarks.harness.spectral_shifts import (
    compute_outcomes,
    draw_different_pairs,
    find_repeat_pairs,
    fit_three_folds,
    load_task,
    load_wet_mixture,
    predict_under_one_id,
    shift_axis,
    simulate_panel,
)
from soilcal.model.estimates import OK

MAX_MISS_RATE = 0.15
DRY_TASK = "geeves_moisture_dry", "total_carbon"


@cache
def fit_fold_models(name, target):
    return fit_three_folds(*load_task(name, target))


def compute_outcome_rates(task, spectra):
    outcomes = compute_outcomes(fit_fold_models(*task), spectra, load_task(*task)[1])
    return {name: mask.mean() for name, mask in outcomes.items()}


@pytest.mark.parametrize("task", [DRY_TASK, ("nirsoil", "Nt")])
def test_unshifted_soils_are_ok(task):
    rates = compute_outcome_rates(task, load_task(*task)[0])
    assert rates["ok"] >= 0.95
    assert rates["given and wrong"] <= MAX_MISS_RATE


@pytest.mark.parametrize(
    ("wet_fraction", "min_detection_rate"), [(0.1, 0), (0.25, 0.75), (0.5, 0.99), (1, 1)]
)
def test_moisture_is_detected_before_intervals_miss(wet_fraction, min_detection_rate):
    rates = compute_outcome_rates(DRY_TASK, load_wet_mixture(wet_fraction))
    assert rates["looks moist"] >= min_detection_rate
    assert rates["given and wrong"] <= MAX_MISS_RATE


def test_wet_soil_is_rejected_with_drying_advice():
    estimate = fit_fold_models(*DRY_TASK)[0][0].estimate(load_wet_mixture(1)).targets["y"]
    assert np.isnan(estimate.value).all()
    assert "looks moist: dry it and scan again" in estimate.reasons[0][0].message


def test_reflectance_declared_as_absorbance_is_rejected_as_inverted():
    mislabelled = (
        load_wet_mixture(0).to_signal("reflectance").model_copy(update={"signal": "absorbance"})
    )
    estimate = fit_fold_models(*DRY_TASK)[0][0].estimate(mislabelled).targets["y"]
    assert np.isnan(estimate.value).all()
    assert (
        np.mean([reasons[0].code == "inverted_spectrum" for reasons in estimate.reasons.values()])
        > 0.8
    )


def test_a_model_of_moist_soil_accepts_moist_soil():
    moist, carbon = load_wet_mixture(0.5), load_task(*DRY_TASK)[1]
    outcomes = compute_outcomes(fit_three_folds(moist, carbon), moist, carbon)
    assert outcomes["ok"].mean() >= 0.95
    assert outcomes["given and wrong"].mean() <= MAX_MISS_RATE


def test_second_instrument_is_flagged():
    rates = compute_outcome_rates(("corn_m5", "oil"), load_task("corn_mp5", "oil")[0])
    assert rates["ok"] == 0
    assert rates["given and wrong"] <= MAX_MISS_RATE


@pytest.mark.parametrize("task", [DRY_TASK, ("nirsoil", "Nt")])
@pytest.mark.parametrize("offset_nm", [2, -5])
def test_wavelength_shift_keeps_the_miss_rate_low(task, offset_nm):
    assert (
        compute_outcome_rates(task, shift_axis(load_task(*task)[0], offset_nm))["given and wrong"]
        <= MAX_MISS_RATE
    )


@pytest.mark.parametrize("task", [DRY_TASK, ("nirsoil", "Nt")])
@pytest.mark.parametrize("reflectance", [0.99, 0.4])
def test_reference_panel_is_rejected_as_featureless(task, reflectance):
    estimate = (
        fit_fold_models(*task)[0][0]
        .estimate(simulate_panel(load_task(*task)[0], reflectance))
        .targets["y"]
    )
    assert np.isnan(estimate.value).all()
    codes = {reason.code for reasons in estimate.reasons.values() for reason in reasons}
    assert codes == {"featureless_spectrum"}


def test_mixed_soils_are_distinguished_from_real_repeats():
    spectra, carbon = load_task("yamsys_mir", "C")
    soils = np.unique(load_soils("yamsys_mir").texts["soil_id"], return_inverse=True)[1]
    models = fit_three_folds(spectra, carbon, groups=soils)

    def compute_ok_rate(select_pairs):
        statuses = [
            predict_under_one_id(model, spectra, select_pairs(held_out)).status
            for model, held_out in models
        ]
        return np.mean(np.concatenate(statuses) == OK)

    assert compute_ok_rate(lambda mask: draw_different_pairs(carbon, mask)) <= 0.05
    assert compute_ok_rate(lambda mask: find_repeat_pairs(soils, mask)) >= 0.9


def test_the_interval_of_two_soils_under_one_id_covers_both():
    (spectra, nitrogen), (model, held_out) = (
        load_task("nirsoil", "Nt"),
        fit_fold_models("nirsoil", "Nt")[0],
    )
    pairs = draw_different_pairs(nitrogen, held_out)
    estimate = predict_under_one_id(model, spectra, pairs)
    assert np.mean(estimate.status == OK) <= 0.05
    pair_values = nitrogen[pairs.T]
    assert np.mean((pair_values < estimate.lower) | (estimate.upper < pair_values)) <= MAX_MISS_RATE
