"""Intervals, the domain check, verdicts and suspect reference values."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from benchmarks.harness.simulated_datasets import (
    POSITIONS,
    calibrate_dataset,
    make_dataset,
    predict_spectra,
    simulate_soils,
)
from soilcal.core.binning import bin_bands
from soilcal.core.numerics.neighbors import find_nearest_neighbors
from soilcal.model.domain import Domain
from soilcal.model.intervals import compute_conformal_quantile
from soilcal.model.subspace import Subspace


def simulate_heteroscedastic_soils(count, seed):
    x, y = simulate_soils(count, seed, noise=0)
    return x, y + np.random.default_rng(seed).normal(0, 0.04 * y**2)


@pytest.mark.parametrize(
    "validation", [{"method": "kfold"}, {"method": "holdout", "split": "spxy"}]
)
def test_intervals_adapt_to_heteroscedastic_errors(validation):
    (x, y), (new, truth) = (
        simulate_heteroscedastic_soils(500, 0),
        simulate_heteroscedastic_soils(2000, 1),
    )
    model = calibrate_dataset(make_dataset(x, y=y), validation=validation)
    for coverage in (0.5, 0.9):
        results = predict_spectra(model, new, coverage=coverage, extrapolate=True)
        value, lower, upper = np.array(
            [[result.value, result.lower, result.upper] for result in results]
        ).T
        assert np.mean((lower <= truth) & (truth <= upper)) == pytest.approx(coverage, abs=0.06)
    assert np.mean((upper - lower)[value > 4]) > 1.4 * np.mean((upper - lower)[value < 2])


def test_unsupported_coverage_gives_no_interval():
    x, y = simulate_soils(19)
    model = calibrate_dataset(make_dataset(x, y=y))
    [supported], [unsupported] = (
        predict_spectra(model, x[0], coverage=coverage) for coverage in (0.95, 0.96)
    )
    assert supported.lower < supported.value == unsupported.value
    assert (unsupported.lower, unsupported.upper) == (None, None)
    assert "0.95" in unsupported.reasons[-1].message


@pytest.mark.parametrize(("coverage", "expected"), [(0.5, 5), (0.9, 9), (0.91, None)])
def test_conformal_quantile_of_nine_scores(coverage, expected):
    assert compute_conformal_quantile(np.arange(1.0, 10), coverage) == expected


def test_percentage_intervals_stay_within_the_valid_range():
    x, y = simulate_soils(60, noise=0.5)
    model = calibrate_dataset(make_dataset(x, unit="%", y=(40 * (y - 1.8)).clip(0, 100)))
    results = predict_spectra(model, x)
    assert min(result.lower for result in results) == 0
    assert max(result.upper for result in results if result.value <= 100) == 100


def test_domain_distances_match_a_manual_calculation():
    subspace = Subspace(
        mean=np.array([1.0, 2, 3, 4]),
        components=np.array([[1.0, 0, 0, 0]]),
        deviations=np.array([2.0]),
        points=np.array([[-1.0], [2.0]]),
    )
    limits, binning = np.array([1.0, 2, 3]), bin_bands(np.ones(4, bool), 4)
    domain = Domain(binning=binning, signal="absorbance", subspace=subspace, limits=limits)
    # A score of 3, and (0, 0, 0, 4) left over: its RMS, 3 / 2, and (3 - 2) over the root of 4 bins.
    distances = domain.compute_distances(np.array([[4.0, 2, 3, 8], [4, 3, 2, 1]]))
    assert distances.distances[0].tolist() == [2, 1.5, 0.5]
    assert distances.inverted.tolist() == [False, True]
    # Within every limit; at twice one; past twice; and past one while inverted.
    rows = domain.compute_distances(
        np.array([[3.0, 2, 3, 5], [4, 2, 3, 8], [4, 2, 3, 8.1], [4, 3, 2, 1]])
    )
    statuses = [domain.classify_row(rows, row)[0] for row in range(4)]
    assert statuses == ["ok", "caution", "rejected", "rejected"]


def test_nearest_matches_a_full_distance_matrix():
    points, labels = np.random.default_rng(0).normal(size=(60, 4)), np.arange(60) // 3
    distances = np.where(labels[:, None] == labels, np.inf, cdist(points, points))
    rows, nearest_distances = find_nearest_neighbors(points, points, 5, (labels, labels))
    np.testing.assert_array_equal(rows, distances.argsort(axis=1)[:, :5])
    np.testing.assert_allclose(nearest_distances, np.sort(distances, axis=1)[:, :5])


def test_model_without_skill_flags_every_prediction():
    x, y = simulate_soils(60)
    skilled, unskilled = (
        calibrate_dataset(make_dataset(x, y=target_values)) for target_values in (y, y[::-1])
    )
    verdicts = [model.description.targets["y"].verdict.category for model in (skilled, unskilled)]
    assert verdicts == ["excellent", "no_better_than_mean"]
    assert {result.status for result in predict_spectra(unskilled, x, POSITIONS)} == {"caution"}


def test_misplaced_decimal_point_is_listed_as_suspect():
    x, y = simulate_soils(150)
    y[17] /= 10
    suspects = calibrate_dataset(make_dataset(x, y=y)).description.targets["y"].suspect_values
    assert [suspect.id for suspect in suspects] == ["S17"]
