import numpy as np
import pytest
from scipy.spatial.distance import cdist

from benchmarks.harness.simulated_fields import compute_true_carbon, make_passes
from soilcal.field.geometry.point_geometry import estimate_gap
from soilcal.field.mapping import kriging
from soilcal.field.mapping.kriging import KrigingModel


def make_random_points(count, seed=0):
    return np.random.default_rng(seed).uniform((0, 0), (300, 200), (count, 2))


def simulate_values(coordinates, noise=0.1):
    return compute_true_carbon(coordinates) + np.random.default_rng(1).normal(
        0, noise, len(coordinates)
    )


def test_estimates_solve_the_ordinary_kriging_system():
    coordinates, query_points = make_random_points(60), make_random_points(9, seed=2)
    model = KrigingModel.fit(coordinates, simulate_values(coordinates), estimate_gap(coordinates))
    [component], sill = model.covariance.components, model.covariance.sill

    def compute_covariances(points):
        scaled = cdist(coordinates, points) / component.along_range
        return sill * (1 + component.smoothness * scaled) * np.exp(-scaled)

    system = np.pad(
        compute_covariances(coordinates) + model.nugget * np.eye(60), (0, 1), constant_values=1
    )
    system[-1, -1] = 0
    right_hand_sides = np.vstack([compute_covariances(query_points), np.ones(9)])
    weights = np.linalg.solve(system, right_hand_sides)
    estimates, variances = model.predict(query_points)
    assert estimates == pytest.approx(model.values @ weights[:-1])
    assert variances == pytest.approx(sill - (weights * right_hand_sides).sum(axis=0))


def test_local_kriging_is_as_accurate_as_global_kriging(monkeypatch):
    coordinates, query_points = make_passes(), make_random_points(300)
    model = KrigingModel.fit(coordinates, simulate_values(coordinates), estimate_gap(coordinates))
    tiled = model.predict(query_points)[0]
    monkeypatch.setattr(kriging, "MAX_GLOBAL_READINGS", len(coordinates))
    errors = (
        np.std(estimates - compute_true_carbon(query_points))
        for estimates in (tiled, model.predict(query_points)[0])
    )
    assert next(errors) < 1.1 * next(errors)
    assert model.nugget == pytest.approx(0.1**2, rel=0.3)


def test_kriging_beats_inverse_distance_weighting_on_held_out_passes():
    coordinates = make_passes(step=1)
    values, is_held_out = simulate_values(coordinates), coordinates[:, 0] % 80 == 60
    estimates = KrigingModel.fit(
        coordinates[~is_held_out], values[~is_held_out], estimate_gap(coordinates[~is_held_out])
    ).predict(coordinates[is_held_out])[0]
    weights, truth = (
        cdist(coordinates[is_held_out], coordinates[~is_held_out]) ** -2,
        compute_true_carbon(coordinates[is_held_out]),
    )
    idw_estimates = weights @ values[~is_held_out] / weights.sum(axis=1)
    assert np.std(estimates - truth) < 0.5 * np.std(idw_estimates - truth)
