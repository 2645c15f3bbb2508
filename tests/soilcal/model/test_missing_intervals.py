"""A value without an interval is never `ok`."""

import pytest

from benchmarks.harness.simulated_datasets import (
    calibrate_dataset,
    make_dataset,
    predict_spectra,
    simulate_soils,
)
from tests.support.adaptation_data import (
    NEW,
    PARENT_DATASET,
    adapt_parent,
    make_farm_dataset,
    make_rescans,
    simulate_second_instrument,
)


def assert_caution_without_interval(results):
    assert results
    for result in results:
        assert (result.lower, result.upper, result.status) == (None, None, "caution")
        assert "coverage_unsupported" in [reason.code for reason in result.reasons]


def predict_values(model, spectra, coverage):
    results = predict_spectra(model, spectra, coverage=coverage)
    return [result for result in results if result.value is not None]


def test_99_percent_coverage_on_80_samples_is_caution_and_names_the_remedy():
    x, y = simulate_soils(80)
    results = predict_values(calibrate_dataset(make_dataset(x, y=y)), x, 0.99)
    assert_caution_without_interval(results)
    assert "Ask for a coverage of at most 0.9876" in results[0].reasons[-1].message


def test_the_coverage_that_the_reason_names_gives_ok_values():
    x, y = simulate_soils(80)
    [result] = predict_spectra(calibrate_dataset(make_dataset(x, y=y)), x[0], coverage=0.9876)
    assert result.status == "ok"
    assert result.lower < result.value < result.upper


@pytest.mark.parametrize("sample_count", [5, 6, 8, 12])
def test_a_small_calibration_has_intervals_at_the_default_coverage(sample_count):
    x, y = simulate_soils(sample_count)
    results = predict_values(calibrate_dataset(make_dataset(x, y=y)), x, 0.9)
    assert len(results) == sample_count
    assert all(result.lower < result.upper for result in results)


def test_a_version_adapted_on_pairs_is_caution_above_its_coverage():
    model = adapt_parent(make_rescans(), PARENT_DATASET)
    assert_caution_without_interval(predict_values(model, simulate_second_instrument(NEW), 0.995))


def test_a_version_adapted_on_laboratory_values_is_caution_above_its_coverage():
    assert_caution_without_interval(predict_values(adapt_parent(make_farm_dataset()), NEW, 0.995))
