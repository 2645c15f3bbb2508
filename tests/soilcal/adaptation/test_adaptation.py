"""Adaptation methods, their validation and their input errors, on simulated spectra."""

from functools import cache

import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power
from sklearn.linear_model import Ridge

from benchmarks.harness.simulated_datasets import (
    POSITIONS,
    calibrate_dataset,
    make_dataset,
    predict_spectra,
    predict_values,
    simulate_soils,
)
from soilcal.adaptation.pairs import propose_pairs
from soilcal.core import serialization
from soilcal.core.errors import InputError
from soilcal.model.calibration import Calibration
from tests.support.adaptation_data import (
    NEW,
    PARENT_DATASET,
    PARENT_NAME,
    TRUTH,
    X,
    Y,
    adapt_parent,
    fit_parent,
    make_farm_dataset,
    make_rescans,
    prefix_ids,
    score_predictions,
    simulate_second_instrument,
)

OLD_SCANS = make_dataset(X[:12])
METHODS = ["direct_standardisation", "weighted_refit", "slope_and_bias", "local_gaussian_process"]


@cache
def adapt_to_second_instrument(method):
    return adapt_parent(make_rescans(), PARENT_DATASET, method=method)


def get_outcome(model):
    return model.description.adaptation.targets["y"]


@pytest.mark.parametrize("method", METHODS)
def test_each_method_transfers_to_another_instrument(method):
    child = adapt_to_second_instrument(method)
    rmse, predicted_fraction, coverage = score_predictions(
        child, simulate_second_instrument(NEW), TRUTH
    )
    assert rmse < 0.2
    assert predicted_fraction > 0.95
    assert coverage > 0.85


@pytest.mark.parametrize("method", METHODS)
def test_description_records_the_adaptation(method):
    child = adapt_to_second_instrument(method)
    assert child.description.adaptation.parent == PARENT_NAME
    assert get_outcome(child).methods == [method]
    assert get_outcome(child).before.rmse > 10 * get_outcome(child).after.rmse


@pytest.mark.parametrize("method", METHODS)
def test_adapted_model_survives_serialization(method):
    child, spectra = adapt_to_second_instrument(method), simulate_second_instrument(NEW)
    loaded = serialization.loads(serialization.dumps(child), Calibration)
    loaded.verify()
    expected = predict_values(child, spectra, extrapolate=True)[:1]
    assert loaded.description == child.description
    assert predict_values(loaded, spectra[:1], extrapolate=True) == pytest.approx(
        expected, abs=1e-9
    )


def test_direct_standardisation_is_a_ridge_regression_of_the_differences():
    new = simulate_second_instrument(X[:12])
    [correction] = adapt_parent(make_rescans(), OLD_SCANS).corrections
    ridge = Ridge(alpha=0.5 * new.var(axis=0, ddof=1).sum()).fit(new, X[:12] - new)
    np.testing.assert_allclose(correction.apply(NEW), NEW + ridge.predict(NEW), atol=1e-9)


def test_refit_weights_by_inverse_square_root_of_difference_scatter():
    differences = X[:12] - simulate_second_instrument(X[:12])
    scatter = differences.T @ differences / (12 * differences.var(axis=0).sum())
    weights = fractional_matrix_power(np.eye(len(POSITIONS)) + 20 * scatter, -0.5)
    [pipeline] = adapt_parent(make_rescans(), PARENT_DATASET).predictors["y"].blend.pipelines
    weighted = pipeline.chain.apply(NEW)
    np.testing.assert_allclose(weighted - weighted[0], (NEW - NEW[0]) @ weights, atol=1e-8)


def test_slope_and_bias_matches_least_squares():
    local = make_farm_dataset()
    y = local.numbers["y"].values
    parent_predictions = predict_values(fit_parent(), local.spectra.values)
    child = adapt_parent(local, method="slope_and_bias")
    line = np.polyfit(parent_predictions, y, 1)
    new_predictions = predict_values(fit_parent(), NEW[:20], extrapolate=True)
    assert predict_values(child, NEW[:20], extrapolate=True) == pytest.approx(
        np.polyval(line, new_predictions)
    )


def test_slope_and_bias_is_validated_by_leave_one_out():
    local = make_farm_dataset()
    y = local.numbers["y"].values
    parent_predictions = predict_values(fit_parent(), local.spectra.values)
    child = adapt_parent(local, method="slope_and_bias")
    training_masks = ~np.eye(10, dtype=bool)
    expected = [
        np.polyval(np.polyfit(parent_predictions[mask], y[mask], 1), parent_predictions[~mask][0])
        for mask in training_masks
    ]
    held_out = child.diagnostics.targets["y"].held_out
    assert [sample.predicted for sample in held_out] == pytest.approx(expected)


def test_refit_validation_excludes_old_scans_of_held_out_soils():
    noise = np.random.default_rng(0).normal(size=60)
    dataset = make_dataset(X, y=noise)
    forest_recipe = {"regress": {"method": "random_forest", "trees": 20, "mtry": 20}}
    model = calibrate_dataset(
        dataset, recipe=forest_recipe, validation={"method": "kfold", "folds": 2}
    )
    child = adapt_parent(make_dataset(X[:20] + 0.01), dataset, model)
    assert get_outcome(child).after.r2 < 0.1


def test_parent_error_is_added_without_laboratory_values():
    child = adapt_parent(make_rescans(), OLD_SCANS)
    result, description = get_outcome(child), child.description.targets["y"]
    assert (result.methods, result.reference) == (["direct_standardisation"], "parent")
    max_rmse = np.hypot(result.after.rmse, result.parent_rmse)
    assert result.parent_rmse < description.validation.rmse <= max_rmse
    assert 0.85 < score_predictions(child, simulate_second_instrument(NEW), TRUTH)[2] < 0.99


def test_child_rmse_is_at_least_the_parents_worst_validation():
    biased_dataset = prefix_ids(make_dataset(NEW[:30], y=TRUTH[:30] + 1), "T")
    parent_model = calibrate_dataset(
        PARENT_DATASET, {"far": biased_dataset}, validation={"method": "dataset", "dataset": "far"}
    )
    child = adapt_parent(make_rescans(), PARENT_DATASET, parent_model)
    child_scores, parent_scores = (
        model.description.targets["y"].validation for model in (child, parent_model)
    )
    assert child_scores.rmse == parent_scores.rmse > 0.9


def test_parent_dataset_is_recognised_only_with_its_values():
    assert get_outcome(adapt_parent(make_rescans(), PARENT_DATASET)).methods == ["weighted_refit"]
    assert get_outcome(adapt_parent(make_rescans(), make_dataset(X))).methods == [
        "direct_standardisation"
    ]


def test_parent_weight_follows_agreement_with_local_values():
    child = adapt_parent(make_farm_dataset())
    assert get_outcome(child).parent_weight > 0.8
    assert score_predictions(child, NEW, TRUTH + 1)[0] < 0.2
    x = simulate_soils(12, seed=2)[0]
    unrelated = adapt_parent(prefix_ids(make_dataset(x, y=30 * x[:, -3] - 8), "U"))
    assert get_outcome(unrelated).parent_weight < 0.25


def test_values_are_converted_to_the_parents_unit():
    local = make_farm_dataset(unit="%")
    column = local.numbers["y"].to_unit("y", "g/kg")
    converted = adapt_parent(local.model_copy(update={"numbers": {"y": column}}))
    assert predict_values(converted, NEW) == pytest.approx(
        predict_values(adapt_parent(local), NEW), nan_ok=True
    )


def test_second_adaptation_lists_all_ancestors():
    child, local = adapt_parent(make_rescans(), PARENT_DATASET), make_farm_dataset()
    transferred_spectra = local.spectra.model_copy(
        update={"values": simulate_second_instrument(local.spectra.values)}
    )
    grandchild = adapt_parent(
        local.model_copy(update={"spectra": transferred_spectra}), model=child
    )
    serialization.loads(serialization.dumps(grandchild), Calibration).verify()
    assert grandchild.description.adaptation.earlier == [PARENT_NAME]
    assert score_predictions(grandchild, simulate_second_instrument(NEW), TRUTH + 1)[0] < 0.2


def test_parent_training_samples_do_not_leak_into_validation():
    x, noise = simulate_soils(10, seed=2)[0], np.random.default_rng(0).normal(size=10)
    local = prefix_ids(make_dataset(x, y=noise), "N")
    forest_recipe = {"regress": {"method": "random_forest", "trees": 30}}
    overfitted_model = calibrate_dataset(local, recipe=forest_recipe)
    result = get_outcome(adapt_parent(local, model=overfitted_model, method="slope_and_bias"))
    assert result.after.r2 < 0.4
    assert result.before.rmse == pytest.approx(result.parent_rmse)


def test_pairs_are_applied_before_local_values():
    x, y = simulate_soils(10, seed=2)
    dataset = make_dataset(
        simulate_second_instrument(np.vstack([X[:12], x])), y=[*[np.nan] * 12, *y + 1]
    )
    child = adapt_parent(dataset, OLD_SCANS, parent_dataset=PARENT_DATASET)
    assert get_outcome(child).methods == ["weighted_refit", "local_gaussian_process"]
    assert score_predictions(child, simulate_second_instrument(NEW), TRUTH + 1)[0] < 0.2


@pytest.mark.parametrize("bands", [slice(5, 45), slice(0, 60, 6)], ids=["shorter", "coarser"])
def test_refit_transfers_to_another_grid(bands):
    child = adapt_parent(make_rescans(bands=bands), PARENT_DATASET)
    rmse, predicted_fraction, _ = score_predictions(
        child, simulate_second_instrument(NEW)[:, bands], TRUTH, positions=POSITIONS[bands]
    )
    assert (rmse < 0.2, predicted_fraction > 0.95, get_outcome(child).before) == (True, True, None)


@pytest.mark.parametrize("bands", [slice(5, 45), slice(0, 60, 6)], ids=["shorter", "coarser"])
def test_another_grid_requires_the_parent_dataset(bands):
    with pytest.raises(InputError, match="needs the parent's own dataset"):
        adapt_parent(make_rescans(bands=bands), OLD_SCANS)


def test_parent_dataset_as_pairs_enables_a_shorter_grid():
    x, y = simulate_soils(10, seed=2)
    local = prefix_ids(make_dataset(x[:, 5:45], POSITIONS[5:45], y=y + 1), "F")
    child = adapt_parent(local, PARENT_DATASET)
    assert get_outcome(child).methods == ["weighted_refit", "local_gaussian_process"]
    assert score_predictions(child, NEW[:, 5:45], TRUTH + 1, positions=POSITIONS[5:45])[0] < 0.2


def test_refit_on_a_shorter_grid_excludes_held_out_soils():
    noise = np.random.default_rng(0).normal(size=60)
    dataset = make_dataset(X, y=noise)
    forest_recipe = {"regress": {"method": "random_forest", "trees": 20, "mtry": 20}}
    model = calibrate_dataset(
        dataset, recipe=forest_recipe, validation={"method": "kfold", "folds": 2}
    )
    cropped_dataset = make_dataset(X[:30, 5:45], POSITIONS[5:45], y=noise[:30])
    child = adapt_parent(
        cropped_dataset, model=model, parent_dataset=dataset, method="slope_and_bias"
    )
    assert get_outcome(child).after.r2 < 0.2


def test_error_names_properties_that_the_parent_lacks():
    with pytest.raises(InputError, match="The parent does not predict carbon"):
        adapt_parent(make_rescans(carbon=Y[:12]))


def test_new_scans_may_differ_in_signal_or_axis_unit():
    scans = make_dataset(
        100 * 10 ** -simulate_second_instrument(X[:12]), signal="reflectance_percent"
    )
    wavenumber_spectra = scans.spectra.from_arrays(
        scans.spectra.values, 1e7 / POSITIONS, "reflectance_percent", "cm-1"
    )
    child = adapt_parent(scans.model_copy(update={"spectra": wavenumber_spectra}), PARENT_DATASET)
    expected = predict_values(
        adapt_parent(make_rescans(), PARENT_DATASET), simulate_second_instrument(NEW)
    )
    assert predict_values(child, simulate_second_instrument(NEW)) == pytest.approx(
        expected, abs=1e-6
    )


def test_adapted_model_rejects_a_reference_panel():
    panel = np.random.default_rng(0).normal(0.01, 0.001, (3, len(POSITIONS)))
    for child in (
        adapt_parent(make_rescans(), PARENT_DATASET),
        adapt_parent(make_rescans(), OLD_SCANS),
        adapt_parent(make_farm_dataset()),
    ):
        assert {prediction.status for prediction in predict_spectra(child, panel)} == {"rejected"}


def test_only_invalid_or_swapped_scans_are_excluded():
    scans = simulate_second_instrument(X[:20])
    low, high = np.argsort(Y[:20])[[0, -1]]
    scans[[low, high]] = scans[[high, low]]
    incomplete_row = next(row for row in range(20) if row not in (low, high))
    scans[incomplete_row, 30] = np.nan
    child = adapt_parent(make_dataset(scans), PARENT_DATASET)
    excluded_ids = {sample.id for sample in child.description.targets["y"].left_out}
    assert excluded_ids == {f"S{row}" for row in (low, high, incomplete_row)}
    assert score_predictions(child, simulate_second_instrument(NEW), TRUTH)[0] < 0.2


@pytest.mark.parametrize(
    ("code", "dataset", "pairs", "options"),
    [
        ("too_few_pairs", make_rescans(4), PARENT_DATASET, {}),
        ("too_few_pairs", prefix_ids(make_rescans(), "other"), PARENT_DATASET, {}),
        ("pairs_differ", make_dataset(simulate_second_instrument(NEW[:12])), PARENT_DATASET, {}),
        ("same_scans", OLD_SCANS, PARENT_DATASET, {}),
        ("pairs_exchanged", OLD_SCANS, make_rescans(), {}),
        (
            "pairs_unlike_parent",
            make_dataset(simulate_second_instrument(simulate_second_instrument(X[:12]))),
            make_rescans(),
            {},
        ),
        ("pairs_unreadable", make_rescans(), make_rescans(bands=slice(30)), {}),
        ("too_few_samples", make_farm_dataset(4), None, {}),
        ("too_few_samples", make_rescans(), None, {}),
        ("no_usable_spectra", make_dataset(X * np.nan, y=Y), None, {}),
        ("constant_target", make_rescans(y=[2] * 12), None, {}),
        ("unit_conflict", make_farm_dataset(unit="cmol/kg"), None, {}),
        ("unit_unclear", prefix_ids(make_dataset(X[:10], y=10 * Y[:10]), "F"), None, {}),
        ("unknown_target", make_farm_dataset(), None, {"targets": ["clay"]}),
        ("pairs_required", make_farm_dataset(), None, {"method": "direct_standardisation"}),
        ("parent_dataset_missing", make_farm_dataset(), None, {"method": "weighted_refit"}),
        (
            "not_parents_dataset",
            make_farm_dataset(),
            None,
            {"parent_dataset": make_farm_dataset(60)},
        ),
        ("bands_missing", make_rescans(bands=slice(3)), PARENT_DATASET, {}),
    ],
)
def test_invalid_input_raises_its_error_code(code, dataset, pairs, options):
    with pytest.raises(InputError) as exc_info:
        adapt_parent(dataset, pairs, **options)
    assert exc_info.value.code == code


def test_proposed_pairs_are_labelled_samples_of_every_cluster():
    clustered_spectra = np.repeat(NEW[:5], 8, axis=0) + np.random.default_rng(0).normal(
        0, 1e-4, (40, 60)
    )
    y = np.where(np.arange(40) % 8 < 2, 1 + np.arange(40), np.nan)
    rows = np.array(
        [
            int(sample_id[1:])
            for sample_id in propose_pairs(fit_parent(), make_dataset(clustered_spectra, y=y), 5)
        ]
    )
    assert sorted(rows // 8) == [0, 1, 2, 3, 4]
    assert np.isfinite(y[rows]).all()
