"""Predictions are limited to 0 only for properties that cannot be negative."""

import numpy as np
import pytest

from benchmarks.harness.simulated_datasets import (
    PLSR,
    POSITIONS,
    calibrate_dataset,
    make_dataset,
    simulate_soils,
)
from soilcal.core.spectra import Spectra


@pytest.mark.parametrize(
    ("name", "is_negative"), [("SOC change", True), ("d15N", True), ("SOC", False)]
)
def test_only_unsigned_properties_are_clipped_at_zero(name, is_negative):
    spectra, values = simulate_soils(80)
    values = values - np.quantile(values, 0.15)
    is_positive = values > 0
    dataset = make_dataset(spectra[is_positive], **{name: values[is_positive]})
    model = calibrate_dataset(dataset, targets=[name], recipe=PLSR)

    lowest_sample = Spectra.from_arrays(spectra[values.argmin()], POSITIONS, "absorbance")
    estimate = model.estimate(lowest_sample, extrapolate=True).targets[name]

    expected = values.min() if is_negative else 0
    assert estimate.value[0] == pytest.approx(expected, abs=0.3 * abs(values.min()))
