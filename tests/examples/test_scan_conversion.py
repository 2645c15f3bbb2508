"""The example app's reader and conversion in Node.js, with the server's code as the oracle."""

import json
import subprocess

import numpy as np
import pytest

import soilcal
from benchmarks.harness import simulated
from benchmarks.harness.servers import find_program
from soilcal.core.errors import InputError
from soilcal.core.spectra import Spectra, convert_signal
from soilcal.model.onnx_metadata import build_onnx_metadata
from tests.examples.field_app import APP_DIRECTORY, require_app_packages

SIGNALS = ["absorbance", "reflectance", "reflectance_percent"]
STEPS = [7, 10, 20, 33, 100, 110]
REFUSALS = {"bands_missing": "bands that the model needs", "axis_too_coarse": "accepts at most"}
CONVERT_FILES = """
import { json } from "node:stream/consumers";
import { readScanFile } from "./src/scan_file.ts";
import { convertSpectrum } from "./src/spectrum.ts";
const { model, files } = await json(process.stdin);
const outputs = files.map(({ bytes, ...options }) =>
  readScanFile(new Blob([Buffer.from(bytes, "hex")]), options)
    .then(([row]) => (model ? [...convertSpectrum(row.spectrum, model)] : row))
    .catch((error) => error.message),
);
console.log(JSON.stringify(await Promise.all(outputs)));
"""


def convert_files(files, model=None):
    """Return per file its first scan (as the input of `model`, if given), or an error message."""
    require_app_packages()
    command = [find_program("node"), "--input-type=module", "--eval", CONVERT_FILES]
    request = json.dumps({"model": model, "files": files})
    return json.loads(subprocess.check_output(command, cwd=APP_DIRECTORY, input=request.encode()))


def make_file(content, signal="absorbance", axis_unit="nm"):
    return {"bytes": content.hex(), "signal": signal, "axisUnit": axis_unit}


def format_row(label, numbers):
    return ",".join([label, *("" if np.isnan(number) else str(number) for number in numbers)])


def fit_calibration(signal):
    """Fit a model that does not use the last bands of its axis."""
    table = simulated.make_soil_table()
    bands = list(map(str, simulated.WAVELENGTHS))
    table[bands] = convert_signal(table[bands].to_numpy(), "absorbance", signal)
    recipe = simulated.PLSR | {"preprocess": [{"method": "trim", "end": 2120}]}
    return soilcal.calibrate(soilcal.read(table, signal), "SOC", recipe, workers=1).calibration


def make_random_scan(random):
    """Return a scan on a shuffled axis that may be shifted, short, coarse or gapped."""
    start = random.choice([900, 900, 1000, 1000.01, 1000.15, 1003])
    positions = np.arange(start, random.choice([2100, 2190, 2400, 2400]), random.choice(STEPS))
    if random.random() < 0.5:
        first = random.integers(len(positions))
        positions = np.delete(positions, slice(first, first + random.integers(1, 5)))
    positions, signal = random.permutation(positions), str(random.choice(SIGNALS))
    values = convert_signal(random.uniform(0.2, 0.8, len(positions)), "absorbance", signal)
    values[:3] = np.nan, 0, -0.01
    unit = str(random.choice(["nm", "cm-1"]))
    return values, positions if unit == "nm" else 1e7 / positions, signal, unit


@pytest.mark.parametrize("model_signal", SIGNALS)
def test_the_app_converts_and_refuses_scans_as_the_server_does(model_signal):
    calibration = fit_calibration(model_signal)
    random = np.random.default_rng(0)
    scans = [make_random_scan(random) for _ in range(150)]
    files = [
        make_file(f"{format_row('sample_id', axis)}\n{format_row('A', values)}".encode(), *options)
        for values, axis, *options in scans
    ]

    outputs = convert_files(files, build_onnx_metadata(calibration, "soil", 1).model_dump())

    outcomes = set()
    for scan, output in zip(scans, outputs, strict=True):
        spectra = Spectra.from_arrays(*scan)
        try:
            calibration.check_grid(spectra.grid)
        except InputError as error:
            assert REFUSALS[error.code] in output
            outcomes.add(error.code)
        else:
            expected = spectra.to_signal(model_signal).to_grid(calibration.mean.grid).values[0]
            np.testing.assert_allclose(np.array(output, float), expected, rtol=1e-10, atol=1e-12)
            outcomes.add("converted")
    assert outcomes == {"converted", *REFUSALS}


def test_a_spreadsheet_export_is_read():
    [row] = convert_files(
        [make_file('\ufeffsample_id,350,351\r\n"Ä, 1", 1E-1,\r\n,,\r\n'.encode())]
    )
    assert (row["sampleId"], row["spectrum"]["values"]) == ("Ä, 1", [0.1, None])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "The header must be"),
        (b"350,351,352\n1,2,3", "The header must be"),
        (b"sample_id;350;351\nA;0,1;0,2", "The header must be"),
        (b"sample_id,350,351", "has 0 scans"),
        (b"sample_id,350,351" + b"\nA,1,2" * 101, "has 101 scans"),
        (b"sample_id,SOC,351\nA,1,2", 'The header has "SOC"'),
        (b"sample_id,350,350.0\nA,1,2", "none may be repeated"),
        (b"sample_id,350,351\n,1,2", "Scan 1 needs a sample_id"),
        (b"sample_id,350,351\nA,1,2\nB,1", "Scan 2 has 1 values for 2 bands"),
        (b"sample_id,350,351\nA,0x1,2", 'Scan 1 has "0x1"'),
        (b"sample_id,350,351\n\xc4,1,2", "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_file_is_refused(content, message):
    assert message in convert_files([make_file(content)])[0]
