"""Comparison of an exported ONNX file's outputs with the server's results."""

from typing import NamedTuple

import numpy as np
import onnxruntime

from benchmarks.harness.spectral_shifts import shift_axis, with_values
from benchmarks.harness.wasm_runtime import run_in_wasm
from soilcal.core.results import STATUSES
from soilcal.core.spectra import convert_signal
from soilcal.model.main_reasons import MAIN_REASONS, get_main_reason_index
from soilcal.model.onnx_export import export_onnx
from soilcal.prediction.predict import PredictionOptions, predict_results

VALUE_OUTPUTS = ("value", "lower", "upper")
# As a fraction of the target's standard deviation.
TOLERANCE = 1e-3


class Comparison(NamedTuple):
    max_error: float  # of a value or bound, as a fraction of the target's standard deviation
    mismatch_count: int  # of statuses, main reasons, and values that only one side gives
    reason_codes: set[str]  # the server's main reasons

    @property
    def is_equal(self):
        return self.max_error <= TOLERANCE and not self.mismatch_count


def run_native(model, values):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, {"spectra": values}), strict=True))


def run_wasm(model, values):
    return run_in_wasm(model, {"spectra": values}).outputs


def predict_as_server(calibration, spectra, unreleased=False):
    """Return the server's results as arrays (samples, targets), named as the ONNX outputs."""
    options = PredictionOptions(unreleased=unreleased)
    results = predict_results(calibration, [""] * len(spectra), spectra, options)
    predictions = [prediction for row in results for prediction in row["predictions"].values()]
    columns = {name: [prediction[name] for prediction in predictions] for name in VALUE_OUTPUTS}
    columns["status"] = [STATUSES.index(prediction["status"]) for prediction in predictions]
    columns["reason"] = [
        get_main_reason_index([reason["code"] for reason in prediction["reasons"]])
        for prediction in predictions
    ]
    return {
        name: np.array(column, float if name in VALUE_OUTPUTS else int).reshape(len(spectra), -1)
        for name, column in columns.items()
    }


def compare_outputs(calibration, expected, actual):
    scores = (target.validation for target in calibration.description.targets.values())
    deviations = [score.rpd * score.rmse for score in scores]
    errors = np.array([abs(actual[name] - expected[name]) / deviations for name in VALUE_OUTPUTS])
    mismatches = [np.isnan(actual[name]) != np.isnan(expected[name]) for name in VALUE_OUTPUTS]
    mismatches += [actual[name] != expected[name] for name in ("status", "reason")]
    codes = {MAIN_REASONS[index].code for index in np.unique(expected["reason"])}
    return Comparison(np.nanmax(errors, initial=0), int(np.any(mismatches, axis=0).sum()), codes)


def compare_with_server(calibration, spectra, run_model=run_native, unreleased=False):
    """Export `calibration`, and compare the file with the server on `spectra`."""
    actual = run_model(export_onnx(calibration, "model", 1, unreleased), spectra.values)
    return compare_outputs(calibration, predict_as_server(calibration, spectra, unreleased), actual)


def add_faulty_scans(soils, count=4):
    """Return `soils`, followed by distorted copies of `count` of them, non-soils and bad rows."""
    sample = soils.select_rows(slice(count))
    absorbance = sample.to_signal("absorbance").values
    x, rng = np.linspace(0, 1, len(soils.grid)), np.random.default_rng(0)
    mean, peak = absorbance.mean(axis=0), np.exp(-(((x - 0.45) / 0.04) ** 2))
    distorted = [
        *(absorbance + height * peak for height in (0.003, 0.01, 0.1)),
        *(absorbance + tilt * x for tilt in (0.03, 0.3)),
        *(mean + gain * (absorbance - mean) for gain in (-3, 3, 8)),
        absorbance + rng.normal(0, 0.003, absorbance.shape),
        10**-absorbance,  # the wrong signal
        0.01 + rng.normal(0, 0.0005, absorbance.shape),  # a white panel
        rng.uniform(0, 2, absorbance.shape),
    ]
    bad_rows = np.repeat([0.5, 0, np.nan, 1e300], len(x)).reshape(4, -1)
    for value in (np.nan, np.inf, -np.inf, 0, -0.05, 1000):
        for band in (0, len(x) // 2):
            bad_rows = np.vstack([bad_rows, sample.values[0]])
            bad_rows[-1, band] = value
    rows = [
        soils.values,
        *(shift_axis(sample, offset).values for offset in (2, 8)),
        convert_signal(np.vstack(distorted), "absorbance", soils.signal),
        bad_rows,
    ]
    return with_values(soils, np.vstack(rows))
