"""Download of a version as ONNX: access rules, the cached file, and conditional requests."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import onnxruntime
import polars as pl
import pytest

from benchmarks.harness import simulated
from models_store.blobs.blob_store import BlobStore
from models_store.maintenance.backup import create_backup
from models_store.maintenance.garbage_collection import collect_garbage
from models_store.settings import Settings
from models_store.store import Store
from service.api.core.concurrency_limits import MAX_CONCURRENT_REQUESTS
from service.server import run_embedded_service
from soilcal.methods.regression.linear import LinearModel
from soilcal.methods.regression.regressor import Regression
from soilcal.model import onnx_export
from tests.support.quality_requests import make_prefixed_soils

SOILS = simulated.make_soil_table(4, seed=5)
TEST_SOILS = make_prefixed_soils("onnx-", 30)


@pytest.fixture(scope="module")
def model_file(admin, model):
    return admin.request("GET", f"/v1/models/{model}/versions/1/export").content


@pytest.fixture(scope="module")
def predict_key(key_for):
    return key_for("predict", "offline-app")


@pytest.fixture
def route(admin, model_file, unique_name):
    """The route of a model with offline use, whose champion is the first of two versions."""
    route = f"/v1/models/{unique_name}"
    for _ in range(2):
        admin.request("POST", f"{route}/versions", files={"file": model_file})
    admin.request("PUT", f"{route}/offline", json={"enabled": True})
    return route


@pytest.fixture
def local_service(model_file, tmp_path):
    """A client of a service that has the model `m`, and builds files in this process."""
    with run_embedded_service(Settings(home=tmp_path), 0, lazy=True) as client:
        client.request("POST", "/v1/models/m/versions", files={"file": model_file})
        yield client


def download_onnx(client, route, headers=None, ref="champion", **query):
    params = {"format": "onnx"} | query
    return client.http.get(f"{route}/versions/{ref}/export", params=params, headers=headers)


def get_error(response):
    return response.status_code, response.json()["code"]


def run_onnx(response, output_name):
    session = onnxruntime.InferenceSession(response.raise_for_status().content)
    return session.run([output_name], {"spectra": SOILS[:, 3:].to_numpy()})[0][:, 0]


def run_version_test(admin, route, table):
    body = {"dataset": simulated.upload_dataset(admin, table)}
    return admin.wait_for_result(admin.post(f"{route}/versions/1/tests", body))["test"]


def set_policy(admin, route):
    admin.request("PUT", f"{route}/policy", json={"require_reason": True})


def test_predict_key_gets_a_file_with_the_values_of_predict(admin, route, predict_key):
    results = admin.post(f"{route}/predict", simulated.make_json_samples(SOILS))
    values = run_onnx(download_onnx(admin, route, predict_key), "value")
    np.testing.assert_allclose(values, simulated.get_predicted_values(results), rtol=1e-6)


def test_metadata_route_equals_the_files_metadata(admin, route, predict_key):
    session = onnxruntime.InferenceSession(download_onnx(admin, route).content)
    properties = session.get_modelmeta().custom_metadata_map
    metadata = admin.request("GET", f"{route}/versions/1/metadata", headers=predict_key).json()
    assert metadata["wavelengths"] == simulated.WAVELENGTHS.tolist()
    for name, value in metadata.items():
        assert value == (str if isinstance(value, str) else json.loads)(properties[name])


def test_metadata_route_resolves_an_instrument(admin, route):
    admin.request("PUT", f"{route}/instruments/probe", json={"version": 2})
    assert admin.get(f"{route}/versions/champion/metadata", instrument="probe")["version"] == 2


def test_disabling_refuses_even_a_conditional_request(admin, route, predict_key):
    etag = download_onnx(admin, route, predict_key).headers["ETag"]
    admin.request("PUT", f"{route}/offline", json={"enabled": False})
    response = download_onnx(admin, route, predict_key | {"If-None-Match": etag})
    assert get_error(response) == (403, "offline_disabled")


def test_calibrate_key_does_not_need_the_setting(admin, model, key_for):
    assert download_onnx(admin, f"/v1/models/{model}", key_for("calibrate")).status_code == 200


@pytest.mark.parametrize("resource", ["export?format=onnx", "metadata"])
def test_predict_key_is_refused_an_unreleased_version(admin, route, predict_key, resource):
    set_policy(admin, route)
    response = admin.http.get(f"{route}/versions/2/{resource}", headers=predict_key)
    assert get_error(response) == (403, "unreleased_version")


def test_predict_key_is_refused_the_model_file(admin, route, predict_key):
    response = download_onnx(admin, route, predict_key, format="soilcal")
    assert get_error(response) == (403, "forbidden")


def test_onnx_cannot_include_samples(admin, route):
    assert get_error(download_onnx(admin, route, include_samples=True)) == (422, "invalid_request")


def test_version_without_an_onnx_form_is_refused(local_service, monkeypatch):
    monkeypatch.setattr(LinearModel, "to_onnx", Regression.to_onnx)
    assert get_error(download_onnx(local_service, "/v1/models/m")) == (422, "not_exportable")


def test_file_gives_caution_until_its_version_is_released(admin, route):
    set_policy(admin, route)
    assert set(run_onnx(download_onnx(admin, route, ref=2), "status")) == {1}
    admin.request("PUT", f"{route}/aliases/champion", json={"version": 2, "reason": "Better."})
    assert set(run_onnx(download_onnx(admin, route, ref=2), "status")) == {0}


def test_refuting_test_changes_the_file_until_it_is_voided(admin, route):
    original = download_onnx(admin, route)
    test_id = run_version_test(admin, route, TEST_SOILS.with_columns(pl.col("SOC").reverse()))
    refuted = download_onnx(admin, route, {"If-None-Match": original.headers["ETag"]})
    admin.post(f"/v1/tests/{test_id}/void", {"reason": "Wrong file."})

    assert (set(run_onnx(original, "status")), set(run_onnx(refuted, "status"))) == ({0}, {1})
    assert download_onnx(admin, route).content == original.content


def test_lower_verdict_without_a_refutation_changes_the_etag(admin, route):
    etag = download_onnx(admin, route).headers["ETag"]
    run_version_test(admin, route, TEST_SOILS.with_columns(pl.col("SOC") + 0.6))
    response = download_onnx(admin, route)
    assert response.headers["ETag"] != etag and set(run_onnx(response, "status")) == {0}


def test_etag_is_the_files_checksum(admin, route):
    response = download_onnx(admin, route)
    assert response.headers["ETag"] == f'"{hashlib.sha256(response.content).hexdigest()}"'


@pytest.mark.parametrize(
    ("template", "status"), [("{}", 304), ('"a", W/{}', 304), ("*", 304), ('"a"', 200)]
)
def test_if_none_match(admin, route, template, status):
    etag = download_onnx(admin, route).headers["ETag"]
    response = download_onnx(admin, route, {"If-None-Match": template.format(etag)})
    assert (response.status_code, response.headers["ETag"]) == (status, etag)


def test_download_resumes(admin, route):
    start = download_onnx(admin, route, {"Range": "bytes=0-999"})
    rest = download_onnx(admin, route, {"Range": "bytes=1000-", "If-Range": start.headers["ETag"]})
    assert (start.status_code, rest.status_code) == (206, 206)
    assert start.content + rest.content == download_onnx(admin, route).content


def test_download_restarts_after_a_promotion(admin, route):
    etag = download_onnx(admin, route).headers["ETag"]
    admin.request("PUT", f"{route}/aliases/champion", json={"version": 2})
    response = download_onnx(admin, route, {"Range": "bytes=1000-", "If-Range": etag})
    assert response.status_code == 200
    assert response.content == download_onnx(admin, route, ref=2).content


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("x")])
def test_damaged_file_is_rebuilt_with_the_same_bytes(admin, route, settings, damage):
    original = download_onnx(admin, route)
    damage(BlobStore(settings.home / "blobs").get_path(original.headers["ETag"].strip('"')))
    assert download_onnx(admin, route).content == original.content


def test_concurrent_downloads_share_one_build(local_service, monkeypatch):
    export_onnx, builds = onnx_export.export_onnx, []

    def record_build(*arguments):
        builds.append(export_onnx(*arguments))
        return builds[-1]

    monkeypatch.setattr(onnx_export, "export_onnx", record_build)
    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(download_onnx, [local_service] * 6, ["/v1/models/m"] * 6))
    assert len(builds) == 1 and {response.content for response in responses} == set(builds)


def test_stalled_downloads_do_not_block_other_requests(local_service, monkeypatch):
    # Larger than the socket buffers, so that the server cannot finish sending it.
    monkeypatch.setattr(onnx_export, "export_onnx", lambda *_: bytes(2**25))
    with ExitStack() as downloads:
        for _ in range(MAX_CONCURRENT_REQUESTS):
            url = "/v1/models/m/versions/1/export?format=onnx"
            downloads.enter_context(local_service.http.stream("GET", url))
        assert local_service.http.get("/v1/models/m", timeout=30).status_code == 200


def test_only_the_current_file_is_backed_up_and_retained(local_service, tmp_path):
    route, store = "/v1/models/m", Store(Settings(home=tmp_path))
    download_onnx(local_service, route).raise_for_status()
    set_policy(local_service, route)
    local_service.request("DELETE", f"{route}/aliases/champion")
    current_blob = download_onnx(local_service, route, ref=1).headers["ETag"].strip('"')

    assert collect_garbage(store, immediate=True).blob_count == 1
    assert current_blob in create_backup(store, tmp_path / "backup").blobs


def test_deleting_the_model_frees_its_file(local_service, tmp_path):
    download_onnx(local_service, "/v1/models/m").raise_for_status()
    local_service.request("DELETE", "/v1/models/m", params={"serving": True})
    collect_garbage(store := Store(Settings(home=tmp_path)), immediate=True)
    assert list(store.blobs.iter_paths()) == []
