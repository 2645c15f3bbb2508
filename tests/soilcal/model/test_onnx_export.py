"""The exported ONNX file gives the server's values, bounds, statuses and main reasons."""

import json
from functools import cache

import numpy as np
import onnx
import pytest

from benchmarks.harness.onnx_comparison import (
    add_faulty_scans,
    compare_outputs,
    compare_with_server,
    predict_as_server,
    run_native,
    run_wasm,
)
from benchmarks.harness.reference_data import load_soils
from benchmarks.harness.simulated_datasets import (
    POSITIONS,
    calibrate_dataset,
    make_dataset,
    simulate_soils,
)
from benchmarks.harness.spectral_shifts import DERIVATIVE_PLSR, with_values
from soilcal.core.dataset import Column
from soilcal.core.errors import InputError
from soilcal.core.serialization import dumps, loads
from soilcal.interface.model import SoilModel
from soilcal.methods.regression.linear import LinearModel
from soilcal.methods.regression.regressor import Regression
from soilcal.model import onnx_export
from soilcal.model.calibration import Calibration
from soilcal.model.constant_sum import ConstantSum
from soilcal.model.onnx_export import export_onnx
from soilcal.quality.version_test import run_version_test
from tests.support.adaptation_data import (
    NEW,
    PARENT_DATASET,
    TRUTH,
    adapt_parent,
    fit_parent,
    make_farm_dataset,
    make_rescans,
    prefix_ids,
    simulate_second_instrument,
)
from tests.support.onnx_runtime import requires_wasm, run_as_onnx

for_each_runtime = pytest.mark.parametrize(
    "run_model", [run_native, pytest.param(run_wasm, marks=requires_wasm)], ids=["native", "wasm"]
)
SIMULATED_SCANS = add_faulty_scans(make_dataset(NEW).spectra)


def assert_equal_to_server(calibration, spectra, run_model=run_native, unreleased=False):
    """Assert equality, and return the main reasons that occurred."""
    comparison = compare_with_server(calibration, spectra, run_model, unreleased)
    assert comparison.is_equal, comparison
    return comparison.reason_codes


@cache
def fit_field(name, target):
    """Return a model of half of a LimeSoDa field, and scans made from the other half."""
    dataset = load_soils(name)
    rows = np.arange(len(dataset.ids))
    recipe = {"preprocess": [*DERIVATIVE_PLSR["preprocess"], {"method": "snv"}], "transform": "log"}
    calibration = calibrate_dataset(dataset.select_rows(rows[::2]), targets=[target], recipe=recipe)
    soils = dataset.spectra.select_rows(rows[1::2]).to_signal("absorbance")
    water_band = np.exp(-(((soils.grid.positions - 1940) / 60) ** 2))
    moist = soils.values[:20] + np.geomspace(0.003, 0.3, 20)[:, None] * water_band
    scans = with_values(soils, np.vstack([soils.values, moist])).to_signal(dataset.spectra.signal)
    return calibration, add_faulty_scans(scans)


def replace_predictor(calibration, **fields):
    """Return a copy of a model of `y`, without cached properties, whose predictor has `fields`."""
    predictors = {"y": calibration.predictors["y"].model_copy(update=fields)}
    return loads(dumps(calibration.model_copy(update={"predictors": predictors})), Calibration)


@for_each_runtime
def test_real_soils_moist_soils_and_non_soils_equal_the_server(run_model):
    codes = assert_equal_to_server(*fit_field("limesoda_sl125", "SOM"), run_model)
    assert codes >= {
        "none",
        "moisture_distance",
        "residual_distance",
        "featureless_spectrum",
        "inverted_spectrum",
        "missing_value",
        "impossible_value",
        "unusable_spectrum",
    }


@for_each_runtime
def test_auto_with_a_constant_sum_equals_the_server(run_model):
    assert "none" in assert_equal_to_server(fit_textures(), SIMULATED_SCANS, run_model)


@cache
def fit_textures():
    x, y = simulate_soils(32)
    dataset = make_dataset(x, sand=y**3 / 2, clay=100 - y**3 / 2)
    validation = {"method": "kfold", "folds": 2}
    calibration = calibrate_dataset(
        dataset, targets=["sand", "clay"], recipe="auto", validation=validation
    )
    assert calibration.sums
    return calibration


@pytest.mark.parametrize("method", ["weighted_refit", "slope_and_bias", "local_gaussian_process"])
def test_a_version_adapted_on_laboratory_values_equals_the_server(method):
    calibration = adapt_parent(make_farm_dataset(), parent_dataset=PARENT_DATASET, method=method)
    assert_equal_to_server(calibration, SIMULATED_SCANS)
    assert np.isfinite(predict_as_server(calibration, SIMULATED_SCANS)["value"]).sum() > 100


@for_each_runtime
def test_a_version_adapted_on_pairs_equals_the_server(run_model):
    calibration = adapt_parent(make_rescans(), PARENT_DATASET)
    scans = add_faulty_scans(make_dataset(simulate_second_instrument(NEW)).spectra)
    assert "none" in assert_equal_to_server(calibration, scans, run_model)


@pytest.mark.parametrize(
    ("code", "fields"),
    [
        ("no_better_than_mean", {"has_skill": False}),
        ("clipped", {"possible": (2.0, 4.0)}),
        ("outside_calibrated_range", {"lowest": 2.5, "highest": 3.2}),
    ],
)
def test_a_rule_on_the_value_equals_the_server(code, fields):
    calibration = replace_predictor(fit_parent(), **fields)
    assert code in assert_equal_to_server(calibration, SIMULATED_SCANS)


def test_a_wide_interval_equals_the_server():
    intervals = fit_parent().predictors["y"].intervals.scale_widths(15)
    calibration = replace_predictor(fit_parent(), intervals=intervals)
    assert assert_equal_to_server(calibration, SIMULATED_SCANS) >= {"none", "wide_interval"}


def test_instrument_drift_equals_the_server():
    drift = fit_parent().predictors["y"].drift
    drift = drift.model_copy(update={"offsets": drift.offsets + 0.3})
    calibration = replace_predictor(fit_parent(), drift=drift)
    assert "instrument_differs" in assert_equal_to_server(calibration, SIMULATED_SCANS)


def test_a_version_without_a_90_percent_interval_equals_the_server():
    intervals = fit_parent().predictors["y"].intervals
    arrays = {name: getattr(intervals, name)[:4] for name in ("points", "errors", "scores")}
    intervals = intervals.model_copy(update=arrays | {"freedom": None})
    codes = assert_equal_to_server(
        replace_predictor(fit_parent(), intervals=intervals), SIMULATED_SCANS
    )
    assert "coverage_unsupported" in codes
    assert "none" not in codes


def test_the_laboratory_upper_limit_equals_the_server():
    x, y = simulate_soils(80)
    dataset = make_dataset(x, y=y)
    dataset.numbers["y"] = Column(values=y.clip(max=3.5), below_limit=y < 0, above_limit=y > 3.5)
    codes = assert_equal_to_server(calibrate_dataset(dataset), SIMULATED_SCANS)
    assert "above_upper_limit" in codes


def test_an_unreleased_version_is_never_ok():
    codes = assert_equal_to_server(fit_parent(), SIMULATED_SCANS, unreleased=True)
    assert "unreleased_version" in codes
    assert "none" not in codes


def test_a_version_with_a_failed_test_is_never_ok():
    calibration = loads(dumps(fit_parent()), Calibration)
    shuffled = prefix_ids(make_dataset(NEW[:30], unit="%", y=TRUTH[30:60]), "T")
    run_version_test(calibration, shuffled).add_to_description(calibration.description, "test 1")
    codes = assert_equal_to_server(calibration, SIMULATED_SCANS)
    assert "no_better_than_mean" in codes
    assert "none" not in codes


def test_a_constant_spectrum_is_invalid():
    calibration, scans = fit_field("limesoda_sl125", "SOM")
    flat = with_values(scans, np.linspace(1, 99, 20)[:, None] * np.ones(len(scans.grid)))
    assert assert_equal_to_server(calibration, flat) == {"unusable_spectrum"}


def test_a_constant_sum_with_negative_parts_equals_numpy():
    constant_sum = ConstantSum(targets=list("abcd"), total=100, variances=np.array([1.0, 2, 5, 9]))
    parts = np.random.default_rng(0).uniform(-20, 90, (200, 4))
    parts[0, 1] = np.nan
    actual = run_as_onnx(lambda x: constant_sum.to_onnx(x.transpose(1, 0)), parts)
    np.testing.assert_allclose(actual, constant_sum.adjust_parts(parts.T), atol=1e-10)


@pytest.mark.parametrize("name", ["value", "lower", "upper", "status", "reason"])
def test_the_comparison_detects_one_changed_output(name):
    expected = predict_as_server(fit_parent(), make_dataset(NEW[:3]).spectra)
    actual = expected | {name: expected[name] + np.array([[0], [0.01], [0]])}
    assert not compare_outputs(fit_parent(), expected, actual).is_equal


def test_one_row_gets_the_same_outputs_as_in_a_batch():
    model = export_onnx(fit_textures(), "textures", 1)
    batch, single = run_native(model, SIMULATED_SCANS.values), run_native(model, NEW[:1])
    for name, values in single.items():
        np.testing.assert_allclose(values, batch[name][:1])


def test_the_file_is_valid_and_has_only_standard_operators():
    model = onnx.load_from_string(export_onnx(fit_textures(), "textures", 1))
    onnx.checker.check_model(model, full_check=True)
    assert {opset.domain for opset in model.opset_import} <= {"", "ai.onnx.ml"}


def test_the_metadata_describes_the_input_and_outputs():
    model = onnx.load_from_string(export_onnx(fit_parent(), "topsoil", 7))
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert metadata.items() >= {"model": "topsoil", "version": "7", "signal": "absorbance"}.items()
    assert json.loads(metadata["wavelengths"]) == POSITIONS.tolist()
    assert (json.loads(metadata["targets"]), json.loads(metadata["units"])) == (["y"], ["%"])


def test_the_file_holds_no_sample_id():
    calibration = calibrate_dataset(prefix_ids(PARENT_DATASET, "private-farm"))
    assert b"private-farm" in dumps(calibration)
    assert b"private-farm" not in export_onnx(calibration, "topsoil", 1)


def test_a_reloaded_version_gives_the_same_bytes():
    reloaded = loads(dumps(fit_textures()), Calibration)
    assert export_onnx(reloaded, "textures", 1) == export_onnx(fit_textures(), "textures", 1)


def test_a_python_model_writes_the_file(tmp_path):
    SoilModel.from_calibration(fit_parent(), "topsoil").export_onnx(path := tmp_path / "a.onnx")
    assert path.read_bytes() == export_onnx(fit_parent(), "topsoil", 1)


def test_a_regressor_without_an_onnx_form_is_named_and_writes_no_file(monkeypatch, tmp_path):
    monkeypatch.setattr(LinearModel, "to_onnx", Regression.to_onnx)
    model = SoilModel.from_calibration(fit_parent(), "topsoil")
    with pytest.raises(InputError, match=r"Version 1 of topsoil cannot .*LinearModel") as error:
        model.export_onnx(tmp_path / "a.onnx")
    assert error.value.code == "not_exportable"
    assert not list(tmp_path.iterdir())


def test_a_file_over_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(onnx_export, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="the limit is 1,000"):
        export_onnx(fit_parent(), "topsoil", 1)
