"""Every model that a release stored can be exported as ONNX, with the server's results."""

from functools import cache
from zipfile import ZipFile

import pytest

from benchmarks.harness import simulated
from benchmarks.harness.onnx_comparison import (
    add_faulty_scans,
    compare_with_server,
    run_native,
    run_wasm,
)
from soilcal.core.serialization import loads
from soilcal.core.spectra import Spectra
from soilcal.model.calibration import Calibration
from tests.compatibility.make_home import RELEASES
from tests.support.onnx_runtime import requires_wasm


@cache
def load_calibrations(release):
    with ZipFile(release / "home.zip") as archive:
        blobs = [archive.read(name) for name in archive.namelist() if name.startswith("blobs/")]
    return [loads(blob, Calibration) for blob in blobs if b'"Calibration"' in blob[:100]]


@pytest.mark.parametrize("release", sorted(RELEASES.glob("*/")), ids=lambda path: path.name)
@pytest.mark.parametrize("run_model", [run_native, pytest.param(run_wasm, marks=requires_wasm)])
def test_each_stored_model_equals_the_server(release, run_model):
    request = simulated.make_json_samples(simulated.make_soil_table(20, seed=1))
    values = [sample["spectrum"] for sample in request["samples"]]
    scans = add_faulty_scans(Spectra.from_arrays(values, request["wavelengths"], request["signal"]))
    calibrations = load_calibrations(release)
    assert len(calibrations) >= 10
    for calibration in calibrations:
        comparison = compare_with_server(calibration, scans, run_model)
        assert comparison.is_equal, (calibration.description.recipe, comparison)
        assert comparison.reason_codes & {"none", "no_better_than_mean"}
