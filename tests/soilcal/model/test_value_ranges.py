"""Values and intervals at the ends of a property's range, and properties that sum to 100."""

import json

import numpy as np
import pytest

from benchmarks.harness.reference_data import get_shared_path, load_soils
from benchmarks.harness.simulated_datasets import (
    calibrate_dataset,
    make_dataset,
    predict_spectra,
    simulate_soils,
)
from benchmarks.harness.spectral_shifts import (
    DERIVATIVE_PLSR,
    compute_outcomes,
    fit_model,
    fit_three_folds,
    load_task,
)
from soilcal.core.dataset import Column
from soilcal.model.estimates import OK, REJECTED
from soilcal.recipes.presets import PRESETS

TEXTURE = ["sand", "silt", "clay"]


def load_reference_task(name):
    """Return the reference accuracy task of dataset `name`, and the mask of its test rows."""
    task = json.loads(get_shared_path("reference/accuracy_tasks.json").read_text())[name]
    return task, np.isin(load_soils(name).ids, task["test_ids"])


def compute_rmse(predicted, observed):
    return np.sqrt(np.nanmean((predicted - observed) ** 2))


def test_auto_meets_reference_accuracy_with_coverage_per_quintile():
    ratios, quintiles, covered = [], [], []
    for name, target in (("geeves", "total_carbon"), ("limesoda_sp231", "SOM")):
        (spectra, y), (task, test_mask) = load_task(name, target), load_reference_task(name)
        training_mask, test_mask = ~test_mask & np.isfinite(y), test_mask & np.isfinite(y)
        dataset = make_dataset(
            spectra.values[training_mask],
            spectra.grid.positions,
            spectra.signal,
            y=y[training_mask],
        )
        model = calibrate_dataset(
            dataset, recipe="auto", validation={"method": "kfold", "folds": 3}
        )
        estimate, y = (
            model.estimate(spectra.select_rows(test_mask), extrapolate=True).targets["y"],
            y[test_mask],
        )
        assert np.mean(estimate.status == OK) >= 0.95
        ratios.append(compute_rmse(estimate.value, y) / task["targets"][target]["cubist"])
        quintiles.append(estimate.value.argsort().argsort() * 5 // len(y))
        covered.append((estimate.lower <= y) & (y <= estimate.upper))
    quintiles, covered = np.concatenate(quintiles), np.concatenate(covered)
    assert np.sqrt(np.prod(ratios)) < 0.9
    assert min(covered[quintiles == quintile].mean() for quintile in range(5)) >= 0.8
    assert covered.mean() < 0.97


@pytest.mark.parametrize("task", [("geeves", "total_carbon"), ("limesoda_sl125", "SOM")])
def test_intervals_cover_the_top_decile_of_a_skewed_property(task):
    spectra, carbon = load_task(*task)
    outcomes = compute_outcomes(fit_three_folds(spectra, carbon), spectra, carbon)
    is_top_decile = outcomes["observed"] > np.nanquantile(carbon, 0.9)
    assert outcomes["given and wrong"][is_top_decile].mean() <= 0.2
    assert outcomes["no value"][is_top_decile].mean() <= 0.1


@pytest.mark.parametrize("zero_fraction", [0.5, 0.8])
@pytest.mark.parametrize("task", [("geeves", "clay"), ("limesoda_sl125", "Clay")])
def test_intervals_cover_nonzero_values_of_a_zero_inflated_property(task, zero_fraction):
    spectra, clay = load_task(*task)
    y = (clay - np.nanquantile(clay, zero_fraction)).clip(0)
    outcomes = compute_outcomes(fit_three_folds(spectra, y), spectra, y)
    assert outcomes["given and wrong"][outcomes["observed"] > 0].mean() <= 0.15


def test_inverse_log_transform_is_bounded():
    spectra, carbon = load_task("nirsoil", "Ciso")
    training_mask = np.isfinite(carbon) & (np.arange(len(carbon)) % 2 == 0)
    stages = PRESETS["continental-local"].recipe.model_dump(include={"preprocess", "transform"})
    model = fit_model(spectra.select_rows(training_mask), carbon[training_mask], stages)
    assert model.description.targets["y"].validation.r2 > 0.3
    estimate = model.estimate(spectra, extrapolate=True).targets["y"]
    assert np.nanmax(estimate.value) <= 1.15 * carbon[training_mask].max()


@pytest.mark.parametrize(("name", "unit"), [("y", "%"), ("clay", None)])
def test_prediction_over_100_percent_is_clipped(name, unit):
    x, y = simulate_soils(80)
    dataset = make_dataset(x, unit=unit, **{name: (30 * y).clip(max=100)})
    estimate = calibrate_dataset(dataset, targets=[name]).estimate(dataset.spectra).targets[name]
    is_clipped = estimate.unclipped > 100
    assert is_clipped.any()
    assert (estimate.value[is_clipped] == 100).all()
    assert (estimate.status[is_clipped] != OK).all()
    assert np.nanmax(estimate.upper) == 100


def test_values_above_the_laboratory_upper_limit_are_rejected():
    (x, y), (new, truth) = simulate_soils(150), simulate_soils(300, seed=1)
    dataset = make_dataset(x, y=y)
    dataset.numbers["y"] = Column(values=y.clip(max=3.5), below_limit=y < 0, above_limit=y > 3.5)
    results = predict_spectra(calibrate_dataset(dataset), new)
    censored_results = [
        result for result, true_value in zip(results, truth, strict=True) if true_value > 3.7
    ]
    assert {(result.value, result.reasons[0].code) for result in censored_results} == {
        (None, "above_upper_limit")
    }
    assert np.mean([results[row].status == "ok" for row in np.flatnonzero(truth < 2.5)]) > 0.9


def test_textures_sum_to_100_at_no_cost_in_accuracy():
    dataset, test_mask = load_soils("geeves"), load_reference_task("geeves")[1]
    spectra, parts = dataset.spectra, {name: dataset.numbers[name].values for name in TEXTURE}
    training_values = {name: values[~test_mask] for name, values in parts.items()}
    training_dataset = make_dataset(
        spectra.values[~test_mask], spectra.grid.positions, spectra.signal, **training_values
    )
    model = calibrate_dataset(training_dataset, targets=TEXTURE, recipe=DERIVATIVE_PLSR)
    constrained, unconstrained = (
        calibration.estimate(spectra.select_rows(test_mask)).targets
        for calibration in (model, model.model_copy(update={"sums": []}))
    )
    has_value = np.all([estimate.status < REJECTED for estimate in constrained.values()], axis=0)
    np.testing.assert_allclose(
        sum(estimate.value for estimate in constrained.values())[has_value], 100
    )
    errors = [
        [compute_rmse(estimates[name].value, parts[name][test_mask]) for name in TEXTURE]
        for estimates in (constrained, unconstrained)
    ]
    assert np.prod(errors[0]) <= np.prod(errors[1])


@pytest.mark.parametrize("extra", ["total_carbon", "tiny", "few"])
def test_small_unrelated_property_is_excluded_from_the_texture_sum(extra):
    columns = {name: column.values[:230] for name, column in load_soils("geeves").numbers.items()}
    carbon = columns["total_carbon"]
    columns |= {"tiny": carbon / 12, "few": np.where(np.arange(230) < 12, carbon, np.nan)}
    dataset = make_dataset(
        simulate_soils(230)[0], **{name: columns[name] for name in (*TEXTURE, extra)}
    )
    [constant_sum] = calibrate_dataset(dataset, targets=[*TEXTURE, extra]).sums
    assert (constant_sum.targets, constant_sum.total) == (TEXTURE, 100)


def test_simulated_textures_are_constrained_to_100():
    x, y = simulate_soils(80)
    noise = np.random.default_rng(0).normal(0, 2, (2, 80))
    sand, silt = 10 * y + noise[0], 40 - 4 * y + noise[1]
    dataset = make_dataset(x, sand=sand, silt=silt, clay=100 - sand - silt, carbon=y[::-1] / 4)
    model = calibrate_dataset(dataset, targets=[*TEXTURE, "carbon"])
    estimates = model.estimate(dataset.spectra, extrapolate=True).targets
    assert [constant_sum.targets for constant_sum in model.sums] == [TEXTURE]
    np.testing.assert_allclose(sum(estimates[name].value for name in TEXTURE), 100)


def test_an_interval_as_wide_as_the_whole_range_is_not_ok():
    x, y = simulate_soils(60)
    model = calibrate_dataset(make_dataset(x, y=y))
    predictor = model.predictors["y"]
    model.predictors["y"] = predictor.model_copy(
        update={"intervals": predictor.intervals.scale_widths(30)}
    )
    [result] = predict_spectra(model, x.mean(axis=0))
    assert (result.status, result.reasons[0].code) == ("caution", "wide_interval")
