"""Validation splits, groups and metrics, and the absence of leakage."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.cross_decomposition import PLSRegression

from benchmarks.harness.reference_data import load_soils
from benchmarks.harness.simulated_datasets import (
    calibrate_dataset,
    make_calibration_plan,
    make_dataset,
    predict_values,
    simulate_soils,
)
from soilcal.core.errors import InputError
from soilcal.core.metrics import compute_metrics
from soilcal.methods.sampling.groups import GroupBuilder
from soilcal.methods.sampling.kennard_stone import select_kennard_stone

LOCAL_RECIPE = {"regress": {"method": "local_plsr", "neighbors": 5}}
THREE_COMPONENT_RECIPE = {"regress": {"method": "plsr", "components": 3}}


def get_held_out_samples(model, target="y"):
    return model.diagnostics.targets[target].held_out


def test_metrics_match_their_definitions():
    rng = np.random.default_rng(0)
    observed = rng.uniform(1, 9, 50)
    predicted = 0.8 * observed + rng.normal(1.5, 1, 50)
    actual, line = compute_metrics(observed, predicted), stats.linregress(predicted, observed)
    rmse = metrics.root_mean_squared_error(observed, predicted)
    independent_mse = np.mean((observed[:, None] - predicted) ** 2)
    expected = {
        "rmse": rmse,
        "r2": metrics.r2_score(observed, predicted),
        "relative_rmse": 100 * rmse / observed.mean(),
        "bias": predicted.mean() - observed.mean(),
        "sep": stats.tstd(predicted - observed),
        "slope": line.slope,
        "correlation": line.rvalue,
        "concordance": 1 - rmse**2 / independent_mse,
        "rpd": stats.tstd(observed) / rmse,
        "rpiq": stats.iqr(observed) / rmse,
        "ssr_sst": np.sum((predicted - observed.mean()) ** 2) / (50 * observed.var()),
    }
    assert {name: getattr(actual, name) for name in expected} == pytest.approx(expected)


def test_r2_of_a_constant_target_is_none():
    assert compute_metrics(np.ones(3), np.arange(3.0)).r2 is None


def test_selection_shows_skill_on_noise_in_tuning_but_not_in_validation():
    scores = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        dataset = make_dataset(
            rng.uniform(0.2, 0.6, (40, 200)), np.arange(400, 600), y=rng.normal(size=40)
        )
        target = calibrate_dataset(
            dataset, recipe={"select": {"method": "cars"}}, seed=seed
        ).description.targets["y"]
        scores.append([target.validation.r2, target.tuning.r2])
    validation, tuning = np.mean(scores, axis=0)
    assert validation <= 0.05
    assert tuning > 0.5


@pytest.mark.parametrize("decimals", [6, 1])
def test_scans_with_equal_values_are_grouped_automatically(decimals):
    rng = np.random.default_rng(0)
    soil = np.repeat(np.arange(30), 3)
    x = simulate_soils(30)[0][soil] + rng.normal(0, 1e-4, (90, 60))
    model = calibrate_dataset(
        make_dataset(x, y=rng.normal(5, 1, 30).round(decimals)[soil]), recipe=LOCAL_RECIPE
    )
    folds = np.array([sample.fold for sample in get_held_out_samples(model)]).reshape(30, 3)
    validation = model.description.targets["y"].validation
    assert (folds == folds[:, :1]).all()
    assert validation.validation_groups <= 30
    assert validation.r2 < 0.1


def test_chance_ties_are_not_grouped():
    x, y = simulate_soils(200)
    for tied in (y.round(1), np.where(y < 2.5, 0, y)):
        assert len(set(GroupBuilder(make_dataset(x, y=tied), None).build_groups("y").soils)) >= 195


def test_real_replicates_share_a_fold():
    dataset = load_soils("yamsys_mir")
    soil_by_id = dict(zip(dataset.ids, dataset.texts["soil_id"], strict=True))
    samples = get_held_out_samples(
        calibrate_dataset(dataset, targets=["C"], recipe=THREE_COMPONENT_RECIPE), "C"
    )
    assert len({(soil_by_id[sample.id], sample.fold) for sample in samples}) == 94


@pytest.mark.parametrize("split", ["random", "kennard_stone", "spxy"])
def test_holdout_keeps_sites_together(split):
    x, y = simulate_soils(100)
    dataset = make_dataset(x, y=y, texts={"site": [str(row // 10) for row in range(100)]})
    validation = {"method": "holdout", "split": split, "fraction": 0.7}
    model = calibrate_dataset(dataset, validation=validation, group_by="site")
    target = model.description.targets["y"]
    assert (target.validation.calibration_groups, target.validation.calibration_samples) == (7, 70)
    assert len({int(sample.id[1:]) // 10 for sample in get_held_out_samples(model)}) == 3
    assert (target.samples, target.random_validation.samples) == (100, 100)


def test_every_fold_spans_the_range_of_the_target():
    x, y = simulate_soils(50)
    samples = sorted(
        get_held_out_samples(calibrate_dataset(make_dataset(x, y=y))),
        key=lambda sample: sample.observed,
    )
    strata = np.array([sample.fold for sample in samples]).reshape(5, 10)
    assert (np.sort(strata) == np.arange(10)).all()
    assert len(np.unique(strata, axis=0)) == 5


def test_kennard_stone_validates_on_unselected_samples():
    x, y = simulate_soils(50)
    model = calibrate_dataset(
        make_dataset(x, y=y), validation={"method": "holdout", "split": "kennard_stone"}
    )
    validation_rows = np.setdiff1d(np.arange(50), select_kennard_stone(x, 35))
    assert [sample.id for sample in get_held_out_samples(model)] == [
        f"S{row}" for row in validation_rows
    ]


@pytest.mark.parametrize(
    ("validation", "folds"),
    [
        ({"method": "loo"}, np.arange(30)),
        ({"method": "column", "column": "part"}, np.arange(30) % 3),
        ({"method": "column", "column": "part", "test": 1}, np.arange(30) % 3),
    ],
)
def test_held_out_predictions_match_independent_refits(validation, folds):
    x, y = simulate_soils(30)
    recipe = THREE_COMPONENT_RECIPE | {
        "preprocess": [{"method": "standardize"}],
        "transform": "log",
    }
    model = calibrate_dataset(
        make_dataset(x, y=y, part=np.arange(30) % 3), recipe=recipe, validation=validation
    )
    samples = get_held_out_samples(model)
    assert len(samples) == (10 if "test" in validation else 30)
    for sample in samples:
        row = int(sample.id[1:])
        training_mask = folds != folds[row]
        refit = PLSRegression(3, scale=True).fit(x[training_mask], np.log(y[training_mask]))
        assert sample.predicted == pytest.approx(np.exp(refit.predict(x[[row]])[0]))
    assert model.description.targets["y"].validation.transformed.rmse == pytest.approx(
        np.sqrt(np.mean([np.log(sample.predicted / sample.observed) ** 2 for sample in samples]))
    )


def test_separate_test_dataset_is_excluded_from_training():
    (x, y), (new, truth) = simulate_soils(40), simulate_soils(15, seed=1)
    test_datasets = {"other": make_dataset(10**-new, signal="reflectance", y=truth + 1)}
    model = calibrate_dataset(
        make_dataset(x, y=y),
        test_datasets,
        validation={"method": "dataset", "dataset": "other"},
        recipe=THREE_COMPONENT_RECIPE,
    )
    expected = PLSRegression(3, scale=False).fit(x, y).predict(new)
    np.testing.assert_allclose(predict_values(model, new), expected)
    assert model.description.targets["y"].validation.bias == pytest.approx(
        np.mean(expected - truth - 1)
    )


def test_resamples_are_validation_unless_the_bands_are_fixed():
    x, y = simulate_soils(45)
    dataset, recipe = make_dataset(x, y=y), {"select": {"method": "vip"}}
    nested, fixed = (
        calibrate_dataset(
            dataset, recipe=recipe, validation={"method": "bootstrap"} | options
        ).description.targets["y"]
        for options in ({"repeats": 8}, {"repeats": 2000, "fixed": True})
    )
    assert (nested.validation.resamples.count, nested.tuning.resamples) == (8, None)
    assert (fixed.tuning.resamples.count, fixed.validation.resamples) == (2000, None)
    assert fixed.tuning.resamples.rmse.mean == pytest.approx(fixed.validation.rmse, rel=0.25)
    assert abs(fixed.tuning.resamples.rmse_change_percent) < 100


def test_outliers_are_excluded_from_training_only():
    x, y = simulate_soils(40)
    y[7] = 40
    recipe = {"outliers": {"method": "boxplot", "properties": ["y"]}}
    target = calibrate_dataset(make_dataset(x, y=y), recipe=recipe).description.targets["y"]
    assert [sample.id for sample in target.left_out] == ["S7"]
    assert (target.samples, target.validation.samples) == (39, 40)
    assert target.validation.rmse > 5


@pytest.mark.parametrize(
    ("spec", "code", "message_pattern"),
    [
        (
            {"recipe": {"regress": {"method": "local_plsr", "neighbors": 100}}},
            "too_many_neighbors",
            "100.*40",
        ),
        (
            {"recipe": {"regress": {"method": "plsr", "components": 38}}},
            "too_many_components",
            "38.*35",
        ),
        ({"recipe": {"transform": "log"}}, "transform_impossible", "S3"),
        ({"targets": ["z"]}, "unknown_target", "y, flat"),
        ({"targets": ["flat"]}, "constant_target", "flat"),
        ({"group_by": "site"}, "unknown_column", "site"),
        ({"group_by": "flat"}, "too_few_samples", "1 independent"),
        ({"validation": {"method": "column", "column": "flat"}}, "bad_split_column", "flat"),
    ],
)
def test_invalid_spec_raises_when_the_plan_is_built(spec, code, message_pattern):
    x, y = simulate_soils(40)
    y[3] = 0
    with pytest.raises(InputError, match=message_pattern) as exc_info:
        make_calibration_plan(make_dataset(x, y=y, flat=np.ones(40)), **spec)
    assert exc_info.value.code == code
