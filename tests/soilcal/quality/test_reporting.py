from decimal import ROUND_HALF_EVEN, Decimal

import numpy as np
import pytest

from benchmarks.harness.simulated_datasets import (
    POSITIONS,
    calibrate_dataset,
    make_dataset,
    simulate_soils,
)
from soilcal.core.results import Reason, Result
from soilcal.core.spectra import Spectra
from soilcal.formats.scans import Scans
from soilcal.model.constant_sum import ConstantSum
from soilcal.prediction.predict import PredictionOptions, build_results, predict_results
from soilcal.prediction.table import predict_table
from soilcal.quality.reporting import (
    ReportingRule,
    apply_reporting_rules,
    compute_decimals,
    round_to_total,
)

X, Y = simulate_soils(60)
TEST_SPECTRA = Spectra.from_arrays(simulate_soils(200, seed=1)[0], POSITIONS, "absorbance")
IDS = [str(row) for row in range(len(TEST_SPECTRA))]
TEXTURE = ("sand", "silt", "clay")


@pytest.fixture(scope="module")
def model():
    fraction = (Y - Y.min()) / np.ptp(Y)
    sand, silt = 20 + 40 * fraction, 35 - 13 * fraction
    calibration = calibrate_dataset(
        make_dataset(X, sand=sand, silt=silt, clay=100 - sand - silt), targets=TEXTURE
    )
    texture = ConstantSum(targets=list(TEXTURE), total=100, variances=np.ones(3))
    return calibration.model_copy(update={"sums": [texture]})


def predict_property(model, name, **rules):
    results = predict_results(
        model, IDS, TEST_SPECTRA, PredictionOptions(extrapolate=True, rules=rules)
    )
    return [result["predictions"][name] for result in results]


@pytest.mark.parametrize(
    ("error", "decimals"), [(6.1, 1), (0.25, 2), (0.013, 3), (15, 0), (900, 0), (0, 10)]
)
def test_decimals_show_the_error_to_two_digits(error, decimals):
    assert compute_decimals(error) == decimals


def test_reported_text_matches_decimal_arithmetic(model):
    plain = model.model_copy(update={"sums": []})
    predictions = predict_property(
        plain, "sand", sand=ReportingRule(decimals=2, lowest=33.5, highest=45)
    )
    assert {prediction["reported"][0] for prediction in predictions} > {"<", ">"}
    for prediction in predictions:
        rounded = Decimal(prediction["value"]).quantize(Decimal("0.01"), ROUND_HALF_EVEN)
        expected = (
            "<33.5"
            if prediction["value"] < 33.5
            else ">45"
            if prediction["value"] > 45
            else str(rounded)
        )
        assert prediction["reported"] == expected
        assert 0 <= prediction["lower"] - float(prediction["reported_lower"]) < 0.01
        assert 0 <= float(prediction["reported_upper"]) - prediction["upper"] < 0.01


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0.19, "<0.2"),
        (0.2, "0.2"),
        (0.34, "0.3"),
        (0.6, "1"),
        (3.4, "3"),
        (3.58, "3.6"),
        (3.61, ">3.6"),
    ],
)
def test_rounding_never_moves_a_value_out_of_the_range(model, value, expected):
    estimates = model.estimate(TEST_SPECTRA.select_rows(slice(1)))
    sand = estimates.targets["sand"]
    sand.value[0], sand.lower[0], sand.upper[0] = value, value - 0.1, value + 0.1
    rules = {"sand": ReportingRule(decimals=0, lowest=0.2, highest=3.6)}
    assert apply_reporting_rules(model, estimates, rules)["sand"].value == [expected]


@pytest.mark.parametrize("decimals", [(None, None, None), (0, 0, 0), (0, 1, 1), (2, 0, 1)])
def test_rounded_textures_sum_to_their_constant(model, decimals):
    rules = {
        name: ReportingRule(decimals=digits) for name, digits in zip(TEXTURE, decimals, strict=True)
    }
    for parts in zip(*(predict_property(model, name, **rules) for name in TEXTURE), strict=True):
        assert sum(Decimal(part["reported"]) for part in parts) == 100
        for part in parts:
            low, value, high = (float(part[f"reported{end}"]) for end in ("_lower", "", "_upper"))
            assert low <= value <= high and abs(value - part["value"]) < 1


def test_round_to_total_makes_minimal_nonnegative_adjustments():
    parts = 100 * np.random.default_rng(0).dirichlet([0.2] * 4, 2000).T
    mixed = round_to_total(parts, np.array([0, 0, 1, 2]), 100)
    assert mixed.min() >= 0 and mixed.sum(axis=0) == pytest.approx(100)
    even, nearest = round_to_total(parts, np.zeros(4, int), 100), parts.round()
    fits = nearest.sum(axis=0) == 100
    assert np.abs(even - parts).max() < 1 and (even == nearest)[:, fits].all()


def test_rule_is_rescaled_to_another_unit():
    in_percent = ReportingRule(decimals=2, lowest=0.07, highest=12)
    assert in_percent.rescale(10) == ReportingRule(decimals=1, lowest=0.7, highest=120)


def test_reason_names_its_properties_unless_it_applies_to_all(model):
    estimates = model.estimate(TEST_SPECTRA.select_rows(slice(1)))
    for estimate in estimates.targets.values():
        estimate.reasons.clear()
    for name, message in (("sand", "High."), ("silt", "High."), ("clay", "Low.")):
        estimates.targets[name].add_reason(0, Reason(code="range", message=message), "caution")
    fault = Reason(code="no_fix", message="No position.")

    (result,) = build_results(model, ["a"], estimates, PredictionOptions(), [fault])

    assert Result(**result).model_dump() == result
    messages = [reason["message"] for reason in result["reasons"]]
    assert messages == ["sand, silt: High. clay: Low.", "No position."]


def test_scans_with_two_serial_numbers_are_never_averaged(model):
    scans = Scans(
        ids=["a"] * 3,
        spectra=TEST_SPECTRA.select_rows(np.zeros(3, int)),
        devices=["17", "18", "17"],
    )
    assert predict_table(model, [scans], PredictionOptions())["instrument"].to_list() == [
        "17",
        "18",
    ]
    assert (
        predict_table(model, [scans], PredictionOptions(instrument="asd"))["instrument"].to_list()
        == ["asd"] * 2
    )
