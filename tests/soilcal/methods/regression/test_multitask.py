import cvxpy as cp
import numpy as np
import pytest

from benchmarks.harness.reference_data import load_soils
from soilcal.methods.regression.multitask.newton import compute_shared_levels
from soilcal.methods.regression.multitask.regressor import Multitask, PenaltyGrid
from soilcal.methods.regression.regressor import Training

pytestmark = pytest.mark.filterwarnings("error:::soilcal")

SMALL_GRID = {"lambda_b": [0, 10, 20, 40, 80], "lambda_e": [0, 3, 6, 12, 25, 50]}


def make_training(rows=60, bands=40, missing=0.0, smooth=0.0):
    """Return data in which bands 5 and 20 affect all four targets, and band 30 only the first."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, bands))
    x += smooth * x.cumsum(axis=1)
    y = (x[:, 5] - x[:, 20])[:, None] + 0.2 * rng.normal(size=(rows, 4))
    y[:, 0] += 2 * x[:, 30]
    y[rng.random(y.shape) < missing] = np.nan
    return Training(
        3 * x + 7, y * [1, 100, 0.01, 1] + 5, np.arange(rows), np.arange(bands) + 0.0, 1
    )


def standardize(values):
    return (values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0, ddof=1)


def compute_penalty(weights, lambda_b, lambda_e):
    levels = compute_shared_levels(weights, lambda_b, lambda_e)
    return lambda_b * levels.sum() + lambda_e * np.maximum(np.abs(weights) - levels, 0).sum()


def solve_with_cvxpy(x, y, lambda_b, lambda_e):
    b, e = (cp.Variable((y.shape[1], x.shape[1])) for _ in range(2))
    error = sum(
        cp.sum_squares(x[has_value] @ (b[t] + e[t]) + cp.Variable() - y[has_value, t])
        for t, has_value in enumerate(~np.isnan(y.T))
    )
    penalties = lambda_b * cp.sum(cp.max(cp.abs(b), axis=0)) + lambda_e * cp.sum(cp.abs(e))
    return cp.Problem(cp.Minimize(error + penalties)).solve(solver="CLARABEL")


@pytest.mark.parametrize(("rows", "missing", "smooth"), [(30, 0, 0), (60, 0.3, 1), (30, 0.1, 30)])
@pytest.mark.parametrize("pair", [(10, 4), (20, 10), (10, 50), (200, 1), (2, 0.7), (20, 0)])
def test_the_objective_matches_a_convex_solver(rows, missing, smooth, pair):
    training, (lambda_b, lambda_e) = make_training(rows, 40, missing, smooth), pair
    x, y = training.x, training.y
    models = [
        f.model for f in Multitask(lambda_b=lambda_b, lambda_e=lambda_e).fit_jointly(training)
    ]
    y_sd = np.nanstd(y, axis=0, ddof=1)
    error = np.nansum(((np.array([model.predict(x) for model in models]).T - y) / y_sd) ** 2)
    weights = np.array([model.coefficients for model in models]) * x.std(0, ddof=1) / y_sd[:, None]
    optimum = solve_with_cvxpy(standardize(x), standardize(y), *pair)
    assert error + compute_penalty(weights, *pair) == pytest.approx(optimum, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("pair", [(10.0, 4.0), (0.1, 0.03), (10.0, 0.01)])
def test_underived_spectra_reach_the_optimum(pair):
    dataset = load_soils("limesoda_ssp58")
    x = dataset.spectra.to_signal("absorbance").values[:40, ::5]
    y = np.array([dataset.numbers[name].values[:40] for name in ("SOC", "pH", "Clay")]).T
    weights, converged = Multitask().build_problem(x, y).solve_weights(*pair)
    x, y = standardize(x), standardize(y)
    objective = np.sum((x @ weights.T - y) ** 2) + compute_penalty(weights, *pair)
    assert converged
    assert objective == pytest.approx(solve_with_cvxpy(x, y, *pair), rel=1e-5)


def test_warm_started_path_matches_cold_solutions():
    training, multitask = make_training(smooth=0.3, missing=0.1), Multitask(**SMALL_GRID)
    problem, grid = multitask.build_problem(training.x, training.y), PenaltyGrid(multitask, 4)
    path = list(problem.solve_path(grid.unique_pairs))
    assert len(path) < grid.pair_indices.size
    for (row, column), pair_index in np.ndenumerate(grid.pair_indices):
        cold, converged = problem.solve_weights(grid.lambda_b[row], grid.lambda_e[column])
        assert converged
        np.testing.assert_allclose(path[pair_index], cold, atol=0.02)


def test_shared_bands_are_distinguished_from_specific_bands():
    fits = Multitask(lambda_b=60, lambda_e=25).fit_jointly(make_training(missing=0.1))
    assert [fit.findings.band_sets["shared"] for fit in fits] == [[5, 20]] * 4
    assert [fit.findings.band_sets["property_specific"] for fit in fits] == [[30], [], [], []]


def test_each_property_gets_the_best_pair_of_the_papers_grid():
    training = make_training(missing=0.2)
    for y, fit in zip(training.y.T, Multitask().fit_jointly(training), strict=True):
        (surface,) = fit.findings.surfaces
        assert np.shape(surface.z) == (21, 51)
        rmse = np.sqrt(np.nanmean((fit.held_out - y) ** 2))
        assert rmse == pytest.approx(np.min(surface.z))
        assert rmse == pytest.approx(surface.z[int(surface.chosen[0] / 10)][int(surface.chosen[1])])
        assert rmse < 0.3 * np.nanstd(y)


def test_min_ssr_sst_is_preferred_unless_worse_than_the_mean():
    y = np.tile([1.0, -1.0], 10)
    noise = np.tile([1, 1, -1, -1], 5)
    shrunken, varied, noisy = 0.6 * y, y + 0.5 * noise, y + 2 * noise
    assert Multitask()._select_penalties(np.array([shrunken, varied, noisy]), y)[0] == 1
    assert (
        Multitask(min_ssr_sst=0)._select_penalties(np.array([shrunken, varied, noisy]), y)[0] == 0
    )
    assert Multitask()._select_penalties(np.array([noisy, shrunken]), y)[0] == 1


def test_degenerate_columns_do_not_affect_other_targets():
    training = make_training()
    training.x[:, 0], training.y[:, 1], training.y[1:, 2] = 0.1, 4.2, np.nan
    fits = Multitask(**SMALL_GRID).fit_jointly(training)
    predicted = [fit.model.predict(training.x) for fit in fits]
    assert np.std(predicted[0] - training.y[:, 0]) < 0.4
    np.testing.assert_allclose(predicted[1], 4.2)
    np.testing.assert_allclose(predicted[2], training.y[0, 2])


def test_penalties_whose_ratio_rounds_up_to_the_number_of_targets_share_nothing():
    lambda_b, lambda_e = 7.168141592920354, 2.3893805309734515
    assert lambda_b < 3 * lambda_e and lambda_b / lambda_e == 3
    assert not compute_shared_levels(np.ones((3, 2)), lambda_b, lambda_e).any()
