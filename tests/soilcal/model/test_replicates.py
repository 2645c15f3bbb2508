"""Repeat scans stay `ok` and widen their interval; different soils under one id are flagged."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest
from scipy.stats import norm

from benchmarks.harness.handheld import HandheldTask, simulate_scans
from benchmarks.harness.simulated_datasets import (
    POSITIONS,
    calibrate_dataset,
    make_dataset,
    simulate_soils,
)
from benchmarks.harness.spectral_shifts import draw_different_pairs, predict_under_one_id
from soilcal.core.replicates import MAX_SUBSET_SAMPLES, MAX_SUBSET_SCANS, Replicates
from soilcal.core.spectra import Spectra
from soilcal.datasets import scan_agreement
from soilcal.datasets.averaging import average_scans
from soilcal.model.estimates import OK


@cache
def get_task(calibration_scan_count, noise_level=1):
    return HandheldTask("geeves", "clay", noise_level, calibration_scan_count)


@cache
def get_model():
    x, y = simulate_soils(80)
    return calibrate_dataset(make_dataset(x, y=y))


def estimate_sample(model, scans, coverage=0.9):
    sample = average_scans(["a"] * len(scans), Spectra.from_arrays(scans, POSITIONS, "absorbance"))
    return model.estimate(sample.spectra, coverage, replicates=sample.replicates).targets["y"]


@pytest.mark.parametrize("calibration_scan_count", [1, 5])
@pytest.mark.parametrize("scan_count", [2, 3, 5])
def test_noisy_repeats_are_ok(calibration_scan_count, scan_count):
    estimate, _ = get_task(calibration_scan_count).predict_repeats(scan_count)
    assert np.mean(estimate.status == OK) >= 0.9


@pytest.mark.parametrize("calibration_scan_count", [1, 5])
@pytest.mark.parametrize("scan_counts", [(1, 1), (2, 1), (3, 2), (4, 1)])
def test_noisy_scans_of_two_soils_are_not_ok(calibration_scan_count, scan_counts):
    estimate = get_task(calibration_scan_count).predict_mixtures(scan_counts)
    assert np.mean(estimate.status == OK) <= 0.05


def test_low_noise_repeats_of_one_field_are_ok():
    estimate, _ = HandheldTask("limesoda_sl125", "SOM", 0.25, 5).predict_repeats(3)
    assert np.mean(estimate.status == OK) >= 0.9


def test_five_different_soils_do_not_pass_as_noise():
    task = get_task(5)
    rows = np.random.default_rng(0).choice(np.flatnonzero(task.held_out), (200, 5))
    assert np.mean(predict_under_one_id(task.model, task.soils, rows).status == OK) <= 0.02


def test_fewer_scans_than_the_calibration_averaged_keep_their_coverage():
    estimate, y = get_task(5, noise_level=2).predict_repeats(2)
    covered = (estimate.lower <= y) & (y <= estimate.upper)
    assert covered[estimate.status == OK].mean() >= 0.87


def test_fitted_repeatability_accepts_more_noisy_pairs():
    task = get_task(5, noise_level=2)
    rows = np.repeat(np.flatnonzero(task.held_out), 2)
    scans, pairs = simulate_scans(task.soils, rows, 2, seed=9), np.arange(len(rows)).reshape(-1, 2)
    with_repeats, without_repeats = (
        np.mean(predict_under_one_id(model, scans, pairs).status == OK)
        for model in (task.model, task.model.fit_repeatability(None))
    )
    assert with_repeats > without_repeats + 0.15


def test_interval_includes_the_standard_error_of_the_mean():
    model, x = get_model(), simulate_soils(1, seed=5)[0]
    scans = x + np.random.default_rng(0).normal(0, 0.003, (4, x.shape[1]))
    scan_estimates = model.estimate(
        Spectra.from_arrays(scans, POSITIONS, "absorbance"), extrapolate=True
    )
    added_width = norm.ppf(0.95) * scan_estimates.targets["y"].value.std(ddof=1) / 2
    # Disable the domain and drift margins, which are equal for both intervals.
    predictor = model.predictors["y"]
    domain = predictor.domain.model_copy(update={"limits": 100 * predictor.domain.limits})
    predictor = predictor.model_copy(update={"drift": None, "domain": domain})
    model = model.model_copy(update={"predictors": {"y": predictor}})
    mean, repeats = estimate_sample(model, scans.mean(0)[None]), estimate_sample(model, scans)
    assert repeats.status == OK
    assert repeats.value == pytest.approx(mean.value)
    assert repeats.value - repeats.lower == pytest.approx(
        np.hypot(mean.value - mean.lower, added_width)
    )


def test_identical_scans_give_the_single_scan_interval():
    x = simulate_soils(1, seed=5)[0]
    single, copies = (estimate_sample(get_model(), np.repeat(x, n, axis=0)) for n in (1, 3))
    assert copies.status == OK
    np.testing.assert_allclose([copies.lower, copies.upper], [single.lower, single.upper])


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.999])
def test_outlying_scan_is_named_at_any_coverage(coverage):
    x, y = simulate_soils(30, seed=5)
    scans = x[[y.argmin(), y.argmin(), y.argmax(), y.argmin()]]
    reason = estimate_sample(get_model(), scans, coverage).reasons[0][-1]
    assert reason.code == "replicates_disagree"
    assert "(scan 3)" in reason.message


def test_a_result_does_not_depend_on_the_other_samples():
    task = HandheldTask("limesoda_sl125", "SOM", 1, 5)
    scans = simulate_scans(task.soils, np.repeat(np.arange(400), 3) % len(task.y), 2, seed=3)
    rows = np.arange(1200).reshape(-1, 3)
    batch, subset = (predict_under_one_id(task.model, scans, part) for part in (rows, rows[-20:]))
    assert batch.status[-20:].tolist() == subset.status.tolist()
    np.testing.assert_allclose(batch.upper[-20:], subset.upper, rtol=1e-9)


def test_repeats_under_different_ids_give_the_calibration_its_repeatability():
    x, y = simulate_soils(30)
    scans = np.repeat(x, 3, axis=0) + np.random.default_rng(0).normal(0, 0.001, (90, x.shape[1]))
    covariance = calibrate_dataset(make_dataset(scans, y=np.repeat(y, 3))).repeatability.covariance
    # 27 of the 33 bins average two bands.
    assert np.trace(covariance) == pytest.approx(0.001**2 * (27 / 2 + 6), rel=0.2)


def test_single_scans_give_the_calibration_no_repeatability():
    assert get_model().repeatability is None


def test_repeat_scans_that_lack_the_models_bands_are_ignored():
    x = simulate_soils(20)[0]
    scans = Spectra.from_arrays(x[:, :10], POSITIONS[:10], "absorbance")
    replicates = Replicates.from_groups(scans, np.arange(20) // 2)
    assert get_model().fit_repeatability(replicates).repeatability is None


def test_the_stored_subset_of_scans_is_bounded():
    scans = Spectra.from_arrays(simulate_soils(2000)[0], POSITIONS, "absorbance")
    subset = Replicates.from_groups(scans, np.arange(2000) % 200)
    assert len(subset.scans) == MAX_SUBSET_SAMPLES * MAX_SUBSET_SCANS
    np.testing.assert_array_equal(subset.scans.values[:2], scans.values[[0, 200]])


def test_averaging_flags_only_mixed_soils():
    task = get_task(1)
    pairs = draw_different_pairs(task.y, task.held_out, 20)
    rows = np.vstack([np.repeat(pairs, (4, 1), axis=1), np.tile(np.arange(200)[:, None], 5)])
    ids = np.repeat(np.arange(len(rows)), 5).astype(str).tolist()
    flags = average_scans(ids, simulate_scans(task.soils, rows, 1, seed=4)).disagreeing.reshape(
        -1, 5
    )
    assert flags[:20, 4].mean() >= 0.95
    assert flags[20:].any(axis=1).mean() <= 0.05


def test_split_search_matches_exhaustive_search():
    def has_split(features):
        for size in (1, 2):
            for group in map(list, combinations(range(5), size)):
                parts = features[group], np.delete(features, group, axis=0)
                variance = sum(((part - part.mean(0)) ** 2).sum() for part in parts) / 3
                limit = np.sqrt(scan_agreement.CRITICAL_F * variance * (1 / size + 1 / (5 - size)))
                distance = np.linalg.norm(parts[0].mean(0) - parts[1].mean(0))
                if distance > np.clip(limit, 1, scan_agreement.MAX_LIMIT):
                    return True
        return False

    rng = np.random.default_rng(0)
    features = rng.normal(0, 0.2, (300, 5, 4))
    features[:, :2] += rng.normal(0, 0.6, (300, 1, 4))
    flags = scan_agreement.find_separated_scans(
        features.reshape(-1, 4), np.arange(1500) // 5, None
    ).reshape(-1, 5)
    expected = np.array([has_split(sample) for sample in features])
    assert 0.3 < expected.mean() < 0.7
    assert np.mean(flags.any(axis=1) == expected) >= 0.99


@pytest.mark.parametrize("band_count", [1, 2, 3, 5])
def test_scans_of_very_few_bands_are_compared(band_count):
    x = np.repeat(simulate_soils(20)[0][:, : 12 * band_count : 12], 2, axis=0)
    x += np.random.default_rng(0).normal(0, 1e-4, x.shape)
    x[1] += 0.4
    spectra = Spectra.from_arrays(x, POSITIONS[:band_count], "absorbance")
    flags = average_scans((np.arange(40) // 2).astype(str).tolist(), spectra).disagreeing
    assert np.flatnonzero(flags).tolist() == [0, 1]


def test_diverse_dataset_lowers_the_disagreement_limit():
    task = HandheldTask("icraf_isric", "SOC", 0.5, 1)
    assert task.model.disagreement_limit < 1
    assert np.mean(task.predict_mixtures((1, 1)).status == OK) <= 0.05


@pytest.mark.parametrize("format_version", [1, 2])
def test_format_migration_fits_the_disagreement_limit(format_version):
    model = HandheldTask("limesoda_sl125", "SOM", 1, 1).model
    migrated = model.model_copy(update={"disagreement_limit": 1}).complete_migration(format_version)
    assert migrated.disagreement_limit == model.disagreement_limit != 1
