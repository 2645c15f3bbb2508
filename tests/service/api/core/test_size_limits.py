"""Requests just over each size limit, sent to a server with a low memory limit."""

import gzip
import io
import json
import zipfile
from http.client import HTTPConnection

import psutil
import pytest

from benchmarks.harness.servers import ADMIN_KEY, Deployment, wait_until
from benchmarks.harness.simulated import (
    PLSR,
    make_calibration_request,
    make_soil_table,
    upload_dataset,
)
from models_store.settings import Settings

MIB = 2**20
MAX_MEMORY_BYTES = 1024 * MIB
TIMEOUT_SECONDS = 60
# These limits are lowered, since exceeding their defaults takes gigabytes of disk.
LIMIT_OVERRIDES = {"max_upload_bytes": 80 * MIB, "max_values": 2_000_000}
LIMITS = Settings(**LIMIT_OVERRIDES)
PREDICT_PATH = "/v1/models/capped/predict"


@pytest.fixture(scope="module")
def limited_client(tmp_path_factory, admin, model):
    exported = admin.request("GET", f"/v1/models/{model}/versions/1/export").content
    with Deployment(tmp_path_factory.mktemp("limited"), workers=0, **LIMIT_OVERRIDES) as deployment:
        server = psutil.Process(deployment.api.process.pid)
        server.rlimit(psutil.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
        client = deployment.client
        client.http.timeout = TIMEOUT_SECONDS
        client.request("POST", "/v1/models/capped/versions", files={"file": ("model", exported)})
        yield client
        # A request's scratch directory is removed just after its response is sent.
        scratch_directory = deployment.settings["home"] / "blobs" / "scratch"
        wait_until(lambda: not any(scratch_directory.iterdir()), timeout_seconds=30)


@pytest.fixture(scope="module")
def dataset_id(limited_client):
    return upload_dataset(limited_client, make_soil_table())


def make_csv(spectrum_count, band_count):
    header = ",".join(["id", *(f"{1000 + band / 10:.1f}" for band in range(band_count))])
    return "\n".join(
        [header, *(f"S{row}" + ",1" * band_count for row in range(spectrum_count))]
    ).encode()


def make_zip(*contents):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as files:
        for number, content in enumerate(contents):
            files.writestr(f"{number}.csv", content)
    return archive.getvalue()


def make_gzip_bomb(size):
    return gzip.compress(b"0" * MIB) * (size // MIB)


def get_error(response):
    return response.status_code, response.json()["code"]


OVERSIZED_UPLOADS = {
    "spectra": ("too_many_spectra", lambda: [make_csv(LIMITS.max_spectra + 1, 3)]),
    "bands": ("too_many_bands", lambda: [make_csv(2, LIMITS.max_bands + 1)]),
    "a million bands": ("too_many_bands", lambda: [make_csv(2, 10**6)]),
    "values": ("too_many_values", lambda: [make_csv(LIMITS.max_values // 1000 + 1, 1000)]),
    "values over files": (
        "too_many_values",
        lambda: [make_csv(LIMITS.max_values // 1999, 1000)] * 3,
    ),
    "files": ("too_many_files", lambda: [b"1"] * (LIMITS.max_files + 1)),
    "zipped files": ("too_many_files", lambda: [make_zip(*[b"1"] * (LIMITS.max_files + 1))]),
    "zip": ("too_many_bytes", lambda: [make_zip(bytes(LIMITS.max_upload_bytes + 1))]),
    "gzip of 8 GiB": ("too_many_bytes", lambda: [make_gzip_bomb(8192 * MIB)]),
    "gzip in zip": ("too_many_bytes", lambda: [make_zip(make_gzip_bomb(8192 * MIB))]),
}


@pytest.mark.parametrize(("code", "contents"), OVERSIZED_UPLOADS.values(), ids=OVERSIZED_UPLOADS)
def test_oversized_upload_is_rejected(limited_client, code, contents):
    files = [("file", ("upload", content)) for content in contents()]
    response = limited_client.http.post("/v1/datasets", files=files, data={"signal": "absorbance"})
    assert get_error(response) == (413, code)


@pytest.mark.parametrize(
    ("path", "content_type", "size"),
    [
        ("/v1/datasets", "multipart/form-data; boundary=a", LIMITS.max_upload_bytes + 1),
        ("/v1/calibrations", "multipart/form-data; boundary=a", LIMITS.max_json_bytes + 1),
        (PREDICT_PATH, "application/json", LIMITS.max_json_bytes + 1),
    ],
)
def test_oversized_content_length_is_rejected_before_reading(
    limited_client, path, content_type, size
):
    connection = HTTPConnection(
        "127.0.0.1", limited_client.http.base_url.port, timeout=TIMEOUT_SECONDS
    )
    headers = {"Content-Type": content_type, "Content-Length": str(size)}
    connection.request("POST", path, headers=headers | {"Authorization": f"Bearer {ADMIN_KEY}"})
    response = connection.getresponse()
    assert (response.status, json.load(response)["code"]) == (413, "too_many_bytes")
    connection.close()


def test_oversized_chunked_body_is_rejected(limited_client):
    chunks = [*[b" " * MIB] * (LIMITS.max_json_bytes // MIB), b" "]
    assert get_error(limited_client.http.post(PREDICT_PATH, content=iter(chunks))) == (
        413,
        "too_many_bytes",
    )


def test_oversized_form_part_is_rejected(limited_client):
    headers = {"Content-Type": "multipart/form-data; boundary=a"}
    prefix = b"--a\r\nContent-Disposition: form-data; name=x"
    for body, status in ((prefix, 422), (prefix + b"\r\n\r\n", 413)):
        response = limited_client.http.post(
            "/v1/datasets", content=body + b"x" * 70 * MIB, headers=headers
        )
        assert response.status_code == status


def make_json_body(count=1, bands=2, values=2):
    sample = '{"id":"A","spectrum":[%s]}' % ",".join("0" * values)  # noqa: UP031
    axis = json.dumps([1000 + band / 10 for band in range(bands)])
    return (
        f'{{"signal":"absorbance","wavelengths":{axis},"samples":[{",".join([sample] * count)}]}}'
    )


@pytest.mark.parametrize(
    ("size", "code"),
    [
        ({"count": LIMITS.max_predict_spectra + 1}, "too_many_spectra"),
        ({"count": 2_000_000}, "too_many_spectra"),
        ({"bands": LIMITS.max_bands + 1}, "too_many_bands"),
        ({"values": 30_000_000}, "too_many_values"),
    ],
    ids=str,
)
def test_oversized_json_prediction_is_rejected(limited_client, size, code):
    assert get_error(limited_client.http.post(PREDICT_PATH, content=make_json_body(**size))) == (
        413,
        code,
    )


def test_oversized_file_prediction_is_rejected(limited_client):
    files = {"file": ("a.csv", make_csv(LIMITS.max_predict_spectra + 1, 3))}
    response = limited_client.http.post(PREDICT_PATH, files=files, data={"signal": "absorbance"})
    assert get_error(response) == (413, "too_many_spectra")


OVERSIZED_CALIBRATIONS = {
    "steps": {"recipe": {"preprocess": [{"method": "snv"}] * 100_000}},
    "members": {"recipe": {"members": [PLSR] * 10_000}},
    "bands": {"recipe": {"preprocess": [{"method": "resample", "spacing": 0.001}]}},
    "window": {"recipe": {"preprocess": [{"method": "savgol", "window": 10**9 + 1}]}},
    "components": {"recipe": {"regress": {"method": "plsr", "components": 10**30}}},
    "trees": {"recipe": {"regress": {"method": "random_forest", "trees": 10**9}}},
    "population": {"recipe": {"select": {"method": "ga", "population": 10**9}}},
    "repeats": {"validation": {"method": "bootstrap", "repeats": 10**9}},
    "targets": {"targets": ["SOC"] * 100_000},
    "unknown fields": dict.fromkeys(map(str, range(50_000)), 0),
    "60 MiB of nothing": {"recipe": [[]] * 20_000_000},
}


@pytest.mark.parametrize("name", OVERSIZED_CALIBRATIONS)
def test_oversized_recipe_is_rejected(limited_client, dataset_id, name):
    request = make_calibration_request(dataset_id, "absurd", **OVERSIZED_CALIBRATIONS[name])
    assert limited_client.http.post("/v1/calibrations", json=request).status_code in (413, 422)


def test_oversized_recipe_grid_is_rejected(limited_client, dataset_id):
    grid = {"preprocess": [[]] * 200, "select": [None] * 200, "transform": [None] * 200}
    request = {"dataset": dataset_id, "targets": ["SOC"], "recipes": grid}
    assert (
        "8000000 recipes"
        in limited_client.http.post("/v1/comparisons", json=request).json()["detail"]
    )
