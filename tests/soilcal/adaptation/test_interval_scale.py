"""The width of an adapted calibration's intervals."""

import numpy as np
import pytest
from scipy import stats
from scipy.signal import savgol_filter
from sklearn.cluster import KMeans

from benchmarks.harness.reference_data import load_soils
from benchmarks.harness.simulated_datasets import calibrate_dataset, make_dataset, simulate_soils
from soilcal.adaptation.interval_scale import compute_tolerance_factor
from soilcal.core.numerics.folds import assign_folds
from soilcal.model.intervals import Intervals
from tests.support.adaptation_data import (
    NEW,
    PARENT_DATASET,
    TRUTH,
    X,
    adapt_parent,
    fit_parent,
    make_farm_dataset,
    simulate_second_instrument,
)


def make_intervals(error_count):
    ones = np.ones(error_count)
    return Intervals(
        points=ones[:, None], errors=ones, sign_weights=np.zeros(4), scores=ones,
        freedom=error_count,
    )  # fmt: skip


def estimate_target(model, dataset):
    return model.estimate(dataset.spectra).targets["y"]


@pytest.mark.parametrize("error_count", [5, 10, 20])
def test_nine_calibration_sets_in_ten_cover_85_percent(error_count):
    errors = np.random.default_rng(0).normal(size=(20_000, error_count))
    intervals = make_intervals(error_count)
    quantile = intervals.compute_quantile(intervals.scores, 0.9) * compute_tolerance_factor(
        intervals
    )
    coverages = 2 * stats.norm.cdf(quantile * np.sqrt(np.mean(errors**2, axis=1))) - 1
    assert np.mean(coverages >= 0.85) == pytest.approx(0.9, abs=0.01)


def test_many_errors_need_no_tolerance_factor():
    assert compute_tolerance_factor(make_intervals(200)) == 1


def test_intervals_from_ten_local_values_cover_85_percent_in_most_draws():
    coverages = []
    for seed in range(2, 42):
        child = adapt_parent(make_farm_dataset(seed=seed), method="slope_and_bias")
        estimate = estimate_target(child, make_dataset(NEW))
        coverages.append(1 - np.mean((estimate.lower > TRUTH + 1) | (estimate.upper < TRUTH + 1)))
    assert np.mean(np.array(coverages) >= 0.85) >= 0.9


def test_pairs_with_small_errors_do_not_narrow_the_intervals():
    samples = fit_parent().diagnostics.targets["y"].held_out
    rows = np.argsort([abs(sample.observed - sample.predicted) for sample in samples])[:12]
    scans = make_dataset(simulate_second_instrument(X)).select_rows(rows)
    estimate = estimate_target(
        adapt_parent(scans, PARENT_DATASET), make_dataset(simulate_second_instrument(NEW))
    )
    assert 0.85 <= np.mean((estimate.lower <= TRUTH) & (estimate.upper >= TRUTH)) <= 0.97


def test_intervals_hold_on_wet_soil_with_cluster_centres_as_pairs():
    dry, wet = (load_soils(f"geeves_moisture_{state}") for state in ("dry", "wet"))
    y, positions = np.sqrt(dry.numbers["total_carbon"].values), dry.spectra.grid.positions
    dry, wet = (make_dataset(scans.spectra.values, positions) for scans in (dry, wet))
    folds, miss_count = assign_folds(np.arange(len(y)), 3, 100), 0
    for fold in range(3):
        training_rows, test_rows = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        training = make_dataset(dry.spectra.values, positions, y=y).select_rows(training_rows)
        features = stats.zscore(savgol_filter(training.spectra.values, 11, 2, deriv=1), axis=1)
        distances = KMeans(20, n_init=3, random_state=100 + fold).fit_transform(features)
        rows = training_rows[np.unique(distances.argmin(axis=0))]
        child = adapt_parent(
            wet.select_rows(rows), dry.select_rows(rows), calibrate_dataset(training, recipe="auto")
        )
        estimate, expected = estimate_target(child, wet.select_rows(test_rows)), y[test_rows]
        miss_count += np.sum((expected < estimate.lower) | (expected > estimate.upper))
    assert miss_count / len(y) <= 0.15


def test_extreme_pairs_do_not_inflate_the_validation_rmse():
    x, signal = simulate_soils(600, seed=3, noise=0)
    noise_sd = 0.02 * np.exp(signal - 1)
    y = signal + noise_sd * np.random.default_rng(0).normal(size=len(signal))
    dataset, rows = make_dataset(x[:300], y=y[:300]), np.argsort(signal[:300])[-20:]
    child = adapt_parent(
        make_dataset(simulate_second_instrument(x[:300])).select_rows(rows),
        dataset,
        calibrate_dataset(dataset),
    )
    estimate = child.estimate(
        make_dataset(simulate_second_instrument(x[300:])).spectra, extrapolate=True
    )
    actual_rmse = np.sqrt(np.mean((estimate.targets["y"].value - y[300:]) ** 2))
    assert child.description.adaptation.targets["y"].after.rmse > 1.5 * actual_rmse
    assert child.description.targets["y"].validation.rmse == pytest.approx(actual_rmse, rel=0.25)
