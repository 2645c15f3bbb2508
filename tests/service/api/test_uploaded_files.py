"""Uploads of real instrument files and of corrupted files."""

import gzip
import random

import numpy as np
import polars as pl
import pytest

from benchmarks.harness import simulated
from benchmarks.harness.reference_data import MISSING_DATA_REASON, SHARED_DIRECTORY, load_soils
from benchmarks.harness.veris_files import make_field_spectra, make_vsec_log
from tests.soilcal.formats.test_real_instrument_files import (
    EXPECTED_BY_FILE,
    get_expected_error_code,
)
from tests.support.files import (
    get_sample_file,
    make_workbook,
    make_zip,
)
from tests.support.instrument_files import INSTRUMENT_FILES, REFLECTANCE, WAVELENGTHS

MUTATION_COUNT = 6
TABLE = simulated.make_soil_table(3).write_csv().encode()


@pytest.mark.skipif(not SHARED_DIRECTORY.is_dir(), reason=MISSING_DATA_REASON)
@pytest.mark.parametrize("name", EXPECTED_BY_FILE)
def test_real_file_gives_its_published_values_or_error(admin, name):
    expected, file = EXPECTED_BY_FILE[name], get_sample_file(name)
    signal = expected["quantity"].split()[0] + "_percent" * ("percent" in expected["quantity"])
    form = {"signal": signal} if name.endswith((".csv", ".txt")) else {}

    response = admin.http.post(
        "/v1/datasets", files={"file": (file.name, file.path.read_bytes())}, data=form
    )

    dataset = response.json()
    if code := get_expected_error_code(expected):
        assert (response.status_code, dataset["code"]) == (422, code)
        assert file.name in dataset["detail"]
        return
    assert (dataset["signal"], dataset["axis_unit"]) == (signal, expected["unit"])
    export = admin.request("GET", f"/v1/datasets/{dataset['id']}/export").content
    bands = pl.read_csv(export, infer_schema=False)[0, -dataset["bands"] :]
    positions, values = np.array(bands.columns, float), np.array(bands.row(0), float)
    for point in expected["values"]:
        band = np.abs(positions - point["x"]).argmin()
        assert (positions[band], values[band]) == pytest.approx((point["x"], point["y"]))


def test_synthetic_instrument_file_round_trips_through_a_dataset(admin):
    files = {"file": ("soil.asd", INSTRUMENT_FILES["asd"])}
    dataset = admin.request("POST", "/v1/datasets", files=files).json()
    export = admin.request("GET", f"/v1/datasets/{dataset['id']}/export").content
    bands = pl.read_csv(export, infer_schema=False)[0, -dataset["bands"] :]
    assert (dataset["signal"], dataset["axis_unit"]) == ("reflectance", "nm")
    assert np.array(bands.columns, float) == pytest.approx(WAVELENGTHS)
    assert np.array(bands.row(0), float) == pytest.approx(REFLECTANCE)


def assert_corruption_is_handled(send, data):
    rng, error_count = random.Random(len(data)), 0
    copies = [data[:3], data[: len(data) // 2]]
    for _ in range(MUTATION_COUNT):
        copy = bytearray(data)
        for max_offset in (60, 600, len(data)):
            offset = rng.randrange(min(max_offset, len(data)))
            copy[offset : offset + 4] = rng.choice([b"\0", b'"', b"\n", b"1e999", rng.randbytes(4)])
        copies.append(bytes(copy))
    for copy in copies:
        response = send(("damaged", copy))
        assert response.status_code < 500, response.text
        if not response.is_success:
            assert response.json()["code"].isidentifier() and response.json()["detail"].endswith(
                "."
            )
            error_count += 1
    assert error_count


@pytest.mark.parametrize(
    "data",
    [
        "asd/ww00045.asd",
        "asd_text/provaascii_5cols.txt",
        "sed/darwin.sed",
        "sig/BNL13001_000.sig",
        "opus/test_spectra.0",
        *(pytest.param(content, id=name) for name, content in INSTRUMENT_FILES.items()),
        pytest.param(TABLE, id="csv"),
        pytest.param(gzip.compress(TABLE, mtime=0), id="gzip"),
        pytest.param(make_zip({"a.csv": TABLE}), id="zip"),
        pytest.param(make_workbook([["id", 400, 500], ["a", 0.1, 0.2]]), id="xlsx"),
    ],
)
def test_corrupted_spectra_cause_no_server_error(admin, model, data):
    form = {"signal": "absorbance", "model": model}
    assert_corruption_is_handled(
        lambda file: admin.http.post("/v1/batches", files={"file": file}, data=form),
        get_sample_file(data).path.read_bytes() if isinstance(data, str) else data,
    )


def test_corrupted_field_files_cause_no_server_error(admin):
    export = make_field_spectra(load_soils("limesoda_ssp58").spectra, [10, 11], [50, 51])
    intact_files = {"file": ("run.txt", export)}
    run = admin.wait_for_result(admin.request("POST", "/v1/veris/runs", files=intact_files).json())[
        "run"
    ]
    cores = b"id,longitude,latitude,SOC\na,10,50,1.5\nb,11,51,<2\n"

    def make_sender(path, field="file", **other_files):
        return lambda file: admin.http.post(path, files=other_files | {field: file})

    assert_corruption_is_handled(make_sender("/v1/veris/runs"), export)
    assert_corruption_is_handled(
        make_sender("/v1/veris/runs", "vsec", **intact_files), make_vsec_log([10], [50], [1], [2])
    )
    assert_corruption_is_handled(make_sender(f"/v1/veris/runs/{run}/datasets"), cores)
    assert_corruption_is_handled(make_sender("/v1/lab-values"), cores)
