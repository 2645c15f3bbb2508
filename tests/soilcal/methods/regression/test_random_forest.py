from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError
from sklearn.ensemble import RandomForestRegressor

from soilcal.core.errors import InputError
from soilcal.core.serialization import dumps, loads
from soilcal.methods.regression.random_forest.model import ForestModel
from soilcal.methods.regression.random_forest.regressor import RandomForest
from soilcal.methods.regression.regressor import Training
from tests.support.onnx_runtime import run_as_onnx


@pytest.fixture(scope="module")
def training():
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 12))
    y = 2 * np.abs(x[:, 3]) + x[:, 7] + 0.2 * random.normal(size=200)
    return Training(x, y, np.arange(200), 1000.0 + np.arange(12), seed=1)


@pytest.fixture(scope="module")
def sklearn_forest(training):
    forest = RandomForestRegressor(70, max_features=4, min_samples_split=5, oob_score=True)
    return forest.set_params(random_state=0).fit(training.x, training.y)


@pytest.fixture(scope="module")
def model(sklearn_forest):
    return ForestModel.from_sklearn_trees(
        [tree.tree_ for tree in sklearn_forest.estimators_], np.ones(12)
    )


def test_converted_trees_match_scikit_learn(training, sklearn_forest, model):
    new_x = np.random.default_rng(1).normal(size=(50, 12))
    np.testing.assert_allclose(model.predict(new_x), sklearn_forest.predict(new_x), atol=1e-12)
    out_of_bag_masks = np.array(
        [~np.isin(np.arange(200), rows) for rows in sklearn_forest.estimators_samples_]
    )
    out_of_bag = model.predict_out_of_bag(training.x, out_of_bag_masks)
    np.testing.assert_allclose(out_of_bag, sklearn_forest.oob_prediction_, atol=1e-12)


def test_onnx_form_rounds_to_float32_at_the_thresholds(training, model):
    x, roots = training.x[:70].copy(), model.starts[:-1]
    x[np.arange(70), model.bands[roots]] = model.values[roots]
    np.testing.assert_allclose(run_as_onnx(model.to_onnx, x), model.predict(x), atol=1e-12)


def test_accuracy_matches_scikit_learn(training, sklearn_forest):
    fit = RandomForest(trees=70, mtry=4).fit(training)
    expected = np.std(sklearn_forest.oob_prediction_ - training.y)
    assert np.std(fit.held_out - training.y) == pytest.approx(expected, rel=0.08)


def test_importance_equals_shuffling_each_band_in_turn(training, sklearn_forest):
    tree, (x, y) = sklearn_forest.estimators_[0], (training.x, training.y)
    out_of_bag, order = np.arange(200) % 3 == 0, np.random.default_rng(2).permutation(200)
    rows = order[out_of_bag[order]]
    expected = []
    for band in range(12):
        shuffled = x[rows]
        shuffled[:, band] = np.roll(shuffled[:, band], -1)
        errors = [np.mean((tree.predict(values) - y[rows]) ** 2) for values in (x[rows], shuffled)]
        expected.append(errors[1] - errors[0])
    importance = ForestModel.from_sklearn_trees([tree.tree_], np.ones(12)).compute_importance(
        x, y, out_of_bag[None], order
    )
    np.testing.assert_allclose(importance[0], expected, atol=1e-12)


def test_mtry_is_tuned_within_the_bands(training):
    findings = RandomForest(trees=30).fit(training).findings
    assert (findings.curves[0].x[0], findings.curves[0].x[-1]) == (2, 12)
    assert findings.chosen["mtry"] > 2


def test_mtry_above_the_band_count_is_rejected():
    with pytest.raises(InputError, match="12 bands"):
        RandomForest(mtry=13).check(200, 12)


def test_replicates_are_out_of_bag_together():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(30), 3)
    x = rng.normal(size=(30, 10))[groups] + 1e-3 * rng.normal(size=(90, 10))
    y = rng.normal(size=30)[groups]
    grouped = Training(x, y, groups, 1.0 + np.arange(10), seed=0)
    forest = RandomForest(trees=50, mtry=3)
    assert np.std(forest.fit(grouped).held_out - y) > 0.9 * y.std()
    assert np.std(forest.fit(replace(grouped, groups=np.arange(90))).held_out - y) < 0.6 * y.std()


def test_small_values_give_the_same_forest(training):
    forest, scale = RandomForest(trees=10, mtry=4), 2.0**-30
    small = replace(training, x=training.x * scale, y=training.y * scale)
    expected = forest.fit(training).model.predict(training.x) * scale
    np.testing.assert_array_equal(forest.fit(small).model.predict(small.x), expected)


def test_saved_model_predictions_do_not_depend_on_the_batch(training, model):
    saved = loads(dumps(model), ForestModel)
    single_predictions = [saved.predict(row[None])[0] for row in training.x[:20]]
    np.testing.assert_array_equal(single_predictions, model.predict(training.x[:20]))


def test_wrong_band_count_is_rejected(training, model):
    with pytest.raises(ValueError, match="expected 12 bands"):
        model.predict(training.x[:, :11])


def test_constant_target_is_predicted_from_two_rows(training):
    constant_training = replace(training.select_rows(np.arange(2)), y=np.full(2, 0.1))
    np.testing.assert_allclose(
        RandomForest(trees=10).fit(constant_training).model.predict(training.x), 0.1
    )


@pytest.mark.parametrize(
    ("field", "index", "value"),
    [
        ("rights", 0, 0),
        ("rights", 0, 1000),
        ("bands", 0, 12),
        ("bands", 0, -2),
        ("bands", -1, 0),
        ("starts", 1, 0),
        ("starts", -1, 10**9),
        ("values", 0, np.nan),
    ],
)
def test_invalid_node_arrays_are_rejected(model, field, index, value):
    corrupted = getattr(model, field).copy()
    corrupted[index] = value
    with pytest.raises(ValidationError):
        ForestModel(**dict(model) | {field: corrupted})
