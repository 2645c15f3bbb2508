import hashlib

import pytest

from benchmarks.harness.simulated import (
    PLSR,
    calibrate_model,
    get_predicted_values,
    make_json_samples,
    make_soil_table,
)

SAMPLES = make_json_samples(make_soil_table(2, seed=5))
ONE_COMPONENT = {"regress": {"method": "plsr", "components": 1}}


@pytest.fixture(scope="module")
def model_file(admin, model):
    return admin.request("GET", f"/v1/models/{model}/versions/champion/export").content


def import_version(admin, name, content):
    return admin.http.post(f"/v1/models/{name}/versions", files={"file": ("m.soilcal", content)})


def test_version_serves_only_after_promotion(admin, dataset):
    for recipe in (ONE_COMPONENT, PLSR):
        calibrate_model(admin, dataset, "promoted", recipe=recipe)
    served_versions = [admin.post("/v1/models/promoted/predict", SAMPLES)["version"]]
    for number in (2, 1):
        admin.request("PUT", "/v1/models/promoted/aliases/champion", json={"version": number})
        served_versions.append(admin.post("/v1/models/promoted/predict", SAMPLES)["version"])

    assert served_versions == [1, 2, 1]
    history = admin.get("/v1/models/promoted/history")["items"]
    assert [(move["previous"], move["version"]) for move in history] == [(2, 1), (1, 2), (None, 1)]
    assert admin.get("/v1/models/promoted")["aliases"] == {"champion": 1}


def test_version_resource_describes_its_calibration(admin, dataset, model):
    version = admin.get(f"/v1/models/{model}/versions/champion")
    diagnostics = admin.get(f"/v1/models/{model}/versions/1/diagnostics")

    assert (version["version"], version["dataset"]) == (1, dataset)
    assert version["targets"]["SOC"]["validation"]["r2"] > 0.9
    assert len(diagnostics["targets"]["SOC"]["held_out"]) == 40
    assert admin.get(f"/v1/models/{model}/versions")["items"] == [version]


def test_imported_version_gives_identical_predictions(admin, dataset, model, model_file):
    imported = import_version(admin, "imported", model_file).json()

    assert (imported["origin"]["model"], imported["origin"]["dataset"]) == (model, dataset)
    responses = [admin.post(f"/v1/models/{name}/predict", SAMPLES) for name in (model, "imported")]
    assert get_predicted_values(responses[0]) == get_predicted_values(responses[1])


def test_truncated_model_file_is_rejected(admin, model_file):
    assert import_version(admin, "cut", model_file[:-1]).json()["code"] == "damaged_file"


def test_only_a_version_that_does_not_serve_can_be_deleted(admin, model_file):
    for _ in range(2):
        import_version(admin, "serving", model_file)
    paths = [f"/v1/models/serving{suffix}" for suffix in ("", "/versions/1", "/versions/2")]
    assert [admin.http.delete(path).status_code for path in paths] == [409, 409, 204]


def test_deleted_version_number_is_not_reused(admin, model_file):
    for _ in range(2):
        import_version(admin, "renumbered", model_file)
    admin.request("DELETE", "/v1/models/renumbered/versions/2")
    assert import_version(admin, "renumbered", model_file).json()["version"] == 3


def test_deleted_model_cannot_predict(admin, model_file):
    import_version(admin, "deleted", model_file)
    admin.request("DELETE", "/v1/models/deleted/aliases/champion")
    admin.request("DELETE", "/v1/models/deleted")
    response = admin.http.post("/v1/models/deleted/predict", json=SAMPLES)
    assert response.json()["code"] == "model_not_found"


def test_corrupt_model_blob_returns_an_error(admin, dataset, settings):
    existing_blobs = set(settings.home.glob("blobs/??/*"))
    calibrate_model(admin, dataset, "damaged", targets=["clay"], seed=7)
    for blob in set(settings.home.glob("blobs/??/*")) - existing_blobs:
        blob.write_bytes(hashlib.sha256(blob.read_bytes()).digest())

    response = admin.http.post("/v1/models/damaged/predict", json=SAMPLES)

    assert (response.status_code, response.json()["code"]) == (500, "damaged_blob")
