import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression

from benchmarks.harness.reference_data import load_r_problem, load_r_values
from benchmarks.harness.simulated_datasets import make_training
from soilcal.methods.regression.components import choose_components
from soilcal.methods.regression.pls.fold_grams import FoldGrams
from soilcal.methods.regression.pls.regressor import Plsr
from soilcal.methods.regression.pls.solver import centre_and_transpose, fit_pls, predict_held_out


def make_random_problem(seed, rows, bands):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, bands)).cumsum(axis=1) + 50
    return x, x[:, 0] - x[:, -1] + rng.normal(size=rows)


def compute_sklearn_rmsecv(x, y, folds, components):
    predicted = np.empty(len(y))
    for fold in set(folds):
        model = PLSRegression(components, scale=False).fit(x[folds != fold], y[folds != fold])
        predicted[folds == fold] = model.predict(x[folds == fold])
    return np.sqrt(np.mean((predicted - y) ** 2))


@pytest.mark.parametrize("components", [1, 10, 20])
def test_predictions_match_r(components):
    x, y, z = load_r_problem()
    predicted = Plsr(components=components).fit(make_training(x, y)).model.predict(z)
    expected = np.array(load_r_values()["plsr"])[:, components - 1]
    np.testing.assert_allclose(predicted, expected, rtol=0, atol=1e-8)


def test_rmsecv_matches_r_by_both_paths():
    x, y, _ = load_r_problem()
    folds, xt = np.arange(len(y)) % 10, centre_and_transpose(x)
    from_rows = np.sqrt(np.mean((predict_held_out(xt, y, folds, 20) - y[:, None]) ** 2, 0))
    from_grams = FoldGrams(xt, y, folds).compute_rmse(np.arange(700), 20)
    np.testing.assert_allclose(from_rows, load_r_values()["plsr_rmsecv"], rtol=0, atol=1e-8)
    np.testing.assert_allclose(from_grams, load_r_values()["plsr_rmsecv"], rtol=0, atol=1e-8)


def test_vip_matches_r():
    x, y, _ = load_r_problem()
    vip = fit_pls(x, y, np.ones((1, len(y)), bool), 10).compute_vip(10)[0]
    np.testing.assert_allclose(vip, load_r_values()["vip_10"], rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("rows", "bands", "size", "folds"),
    [(80, 30, 1, 10), (80, 30, 7, 10), (80, 60, 41, 5), (25, 200, 9, 10), (40, 90, 60, "loo")],
)
def test_subset_scores_match_refits(rows, bands, size, folds):
    x, y = make_random_problem(size, rows, bands)
    subset = np.sort(np.random.default_rng(0).choice(bands, size, replace=False))
    scorer = Plsr(max_components=5, folds=folds).engine(make_training(x, y))
    counts = range(1, min(5, size) + 1)
    expected = [compute_sklearn_rmsecv(x[:, subset], y, scorer.folds, count) for count in counts]
    np.testing.assert_allclose(scorer.compute_rmse(subset), expected, rtol=1e-9)
    assert scorer.score([subset]) == pytest.approx(min(expected))


def test_resamples_match_refits():
    x, y = make_random_problem(3, 30, 12)
    training_masks = np.random.default_rng(0).random((70, 30)) < 0.7
    expected = [
        PLSRegression(4, scale=False).fit(x[mask], y[mask]).predict(x) for mask in training_masks
    ]
    predicted = Plsr(components=4).predict_splits(make_training(x, y), training_masks)
    np.testing.assert_allclose(predicted, expected, rtol=1e-9)


def test_components_stop_at_the_rank():
    x, y = make_random_problem(4, 30, 3)
    fit = Plsr().fit(make_training(np.tile(x, 4), y))
    assert fit.findings.chosen["components"] <= 3
    assert "capped at 3" in fit.findings.notes[0]


def test_each_rule_selects_its_component_count():
    # Two folds whose squared errors at the best count are 0.5 and 1.5: a standard error of 0.5.
    mse = np.array([9, 1.4, 1.2, 1.1, 1.0, 1.3])
    folds = np.arange(100) % 2
    held_out = np.sqrt(np.where(folds, 1.5, 0.5)[:, None] * mse)
    rules = ["lowest", "one_standard_error", "adjusted_r2_mean"]
    assert [choose_components(held_out, np.zeros(100), folds, rule) for rule in rules] == [5, 2, 4]
