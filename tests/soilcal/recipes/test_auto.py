import numpy as np
import pytest
from scipy.optimize import minimize

from benchmarks.harness.simulated_datasets import (
    POSITIONS,
    calibrate_dataset,
    make_dataset,
    predict_values,
    simulate_soils,
)
from soilcal.core.spectra import Spectra
from soilcal.fitting.stacking import compute_stacking_weights, solve_least_squares_weights
from soilcal.methods.preprocessing.chain import fit_chain
from soilcal.methods.preprocessing.trim_noise import TrimNoise

FEW_FOLDS = {"method": "kfold", "folds": 3}


@pytest.fixture(scope="module")
def skewed_dataset():
    x, y = simulate_soils(100, noise=0.02)
    return make_dataset(x, y=np.exp(y))


@pytest.fixture(scope="module")
def auto_calibration(skewed_dataset):
    return calibrate_dataset(skewed_dataset, recipe="auto", validation=FEW_FOLDS)


def test_auto_beats_plsr_on_a_nonlinear_property(skewed_dataset, auto_calibration):
    test_x, test_y = simulate_soils(100, seed=1, noise=0.02)
    auto_error, plsr_error = (
        np.std(predict_values(model, test_x, extrapolate=True) - np.exp(test_y))
        for model in (auto_calibration, calibrate_dataset(skewed_dataset))
    )
    assert auto_error < 0.6 * plsr_error


def test_member_weights_sum_to_one(auto_calibration):
    members = auto_calibration.description.targets["y"].members
    assert sum(member.weight for member in members) == pytest.approx(1)


def test_skewed_target_gets_the_sqrt_transform(auto_calibration):
    members = auto_calibration.description.targets["y"].members
    assert {member.recipe["transform"]["method"] for member in members} == {"sqrt"}


@pytest.mark.parametrize(("samples", "bands"), [(20, slice(None)), (40, slice(0, 60, 8))])
def test_auto_fits_small_datasets(samples, bands):
    x, y = simulate_soils(samples)
    model = calibrate_dataset(
        make_dataset(x[:, bands], POSITIONS[bands], y=y), recipe="auto", validation=FEW_FOLDS
    )
    assert model.description.targets["y"].validation.r2 > 0.6


def test_trim_noise_drops_only_noisy_or_incomplete_bands():
    rng, positions = np.random.default_rng(0), np.arange(400, 2400, 5.0)
    x = rng.uniform(0.3, 0.6, (50, 1)) + rng.normal(0, 1e-4, (50, 400))
    x[:, :20] += rng.normal(0, 0.02, (50, 20))
    x[:, 200:220] += rng.normal(0, 0.5, (50, 20))
    x[:10, 300] = np.nan
    grid = fit_chain([TrimNoise()], Spectra.from_arrays(x, positions, "absorbance")).grid
    dropped = set(np.flatnonzero(~np.isin(positions, grid.positions)))
    assert {*range(20), *range(200, 220), 300} <= dropped
    assert len(dropped) < 52


def test_ensemble_weights_match_a_constrained_solver():
    rng = np.random.default_rng(0)
    errors = rng.normal(size=(60, 4)) @ rng.normal(size=(4, 4))
    solved = minimize(
        lambda weights: np.mean((errors @ weights) ** 2),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(solve_least_squares_weights(errors), solved.x, atol=1e-5)


def test_a_far_worse_member_gets_no_weight():
    errors = np.random.default_rng(0).normal(size=(200, 3)) * [1, 1, 20]
    assert compute_stacking_weights(errors, 0) == pytest.approx([0.5, 0.5, 0], abs=0.1)
    assert compute_stacking_weights(errors, 0)[2] == 0
