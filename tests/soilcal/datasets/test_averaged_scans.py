"""Calibrations estimate repeatability from a dataset's averaged scans."""

import numpy as np
import pytest

from benchmarks.harness.simulated_datasets import POSITIONS, calibrate_dataset, simulate_soils
from soilcal.datasets.merging import concatenate_datasets
from soilcal.formats.limits import Limits
from tests.support.adaptation_data import adapt_parent

NOISE = 0.001
# 27 of the 33 bins average two bands.
TOTAL_VARIANCE = NOISE**2 * (27 / 2 + 6)


@pytest.fixture
def averaged_dataset(make_dataset):
    x, y = simulate_soils(30, seed=3)
    scans = np.repeat(x, 3, axis=0) + np.random.default_rng(0).normal(0, NOISE, (90, x.shape[1]))
    rows = [["id", "y", *POSITIONS]]
    rows += [[f"R{index // 3}", y[index // 3], *scan] for index, scan in enumerate(scans)]
    return make_dataset("\n".join(",".join(map(str, row)) for row in rows), signal="absorbance")[0]


def test_calibration_estimates_repeat_covariance(averaged_dataset):
    covariance = calibrate_dataset(averaged_dataset).repeatability.covariance
    assert np.trace(covariance) == pytest.approx(TOTAL_VARIANCE, rel=0.2)


def test_adaptation_estimates_repeat_covariance(averaged_dataset):
    covariance = adapt_parent(averaged_dataset).repeatability.covariance
    assert np.trace(covariance) == pytest.approx(TOTAL_VARIANCE, rel=0.2)


def test_merged_dataset_keeps_its_first_parents_scans(averaged_dataset):
    merged, _ = concatenate_datasets(
        [averaged_dataset, averaged_dataset.copy_with(repeat_scans=None)], Limits()
    )
    assert len(merged.repeat_scans.scans) == 90
