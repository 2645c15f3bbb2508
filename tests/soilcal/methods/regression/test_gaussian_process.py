import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from benchmarks.harness.simulated_datasets import make_training, simulate_soils
from soilcal.methods.regression.gaussian_process.matern import _compute_loss_and_gradient
from soilcal.methods.regression.gaussian_process.regressor import GaussianProcess

KERNEL = Matern(length_scale=np.sqrt(3), nu=1.5)


def test_predictions_match_scikit_learn():
    (x, y), new_x = simulate_soils(40), simulate_soils(10, seed=1)[0]
    groups = np.minimum(np.arange(40) // 2, 17)
    fit = GaussianProcess().fit(make_training(x, y, groups))
    model, noise = fit.model, fit.findings.chosen["noise_ratio"]

    def predict_with_sklearn(rows, queries):
        process = GaussianProcessRegressor(KERNEL, alpha=noise, optimizer=None)
        process.fit(x[rows] * model.scales, y[rows] - y.mean())
        return process.predict(queries * model.scales) + y.mean()

    np.testing.assert_allclose(
        model.predict(new_x), predict_with_sklearn(groups >= 0, new_x), rtol=1e-6
    )
    for group in (0, 17):
        held_out = groups == group
        np.testing.assert_allclose(
            fit.held_out[held_out], predict_with_sklearn(~held_out, x[held_out]), rtol=1e-6
        )


@pytest.mark.parametrize("group_size", [1, 20])
def test_sparse_fit_equals_ridge_regression_on_kernel_features(group_size):
    x = np.random.default_rng(0).normal(size=(80, 3))
    y = np.sin(x.sum(axis=1))
    groups = np.arange(80) // group_size
    fit = GaussianProcess(max_points=12).fit(make_training(x, y, groups))
    model, held_out = fit.model, groups == 0
    features = KERNEL((x - model.mean) * model.scales, model.points)
    penalty = fit.findings.chosen["noise_ratio"] * KERNEL(model.points)
    training_features = features[~held_out]
    weights = np.linalg.solve(
        training_features.T @ training_features + penalty,
        training_features.T @ (y - y.mean())[~held_out],
    )
    np.testing.assert_allclose(
        fit.held_out[held_out], features[held_out] @ weights + y.mean(), atol=1e-6
    )


def test_sparse_fit_recovers_a_nearly_linear_signal():
    (x, y), (new_x, truth) = simulate_soils(200), simulate_soils(50, seed=1)
    model = GaussianProcess(max_points=50).fit(make_training(x, y)).model
    assert np.std(model.predict(new_x) - truth) < 0.13


def test_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    problem = (rng.normal(size=(25, 6)), rng.normal(size=25), np.arange(6) // 2, 0.5)
    point = np.array([0.3, -0.2, 0.1, -1, -2])
    numeric = approx_fprime(
        point, lambda parameters: _compute_loss_and_gradient(parameters, *problem)[0], 1e-6
    )
    np.testing.assert_allclose(_compute_loss_and_gradient(point, *problem)[1], numeric, atol=1e-3)


def test_informative_region_gets_the_largest_weight():
    x = np.random.default_rng(0).normal(size=(120, 20))
    fit = GaussianProcess(regions=10).fit(make_training(x, np.sin(x[:, 6] + x[:, 7])))
    assert np.argmax(fit.findings.curves[0].y) == 6
