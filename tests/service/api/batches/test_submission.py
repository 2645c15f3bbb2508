"""Submitting batches as JSON and as files."""

import numpy as np
import polars as pl
import pytest

from benchmarks.harness import simulated
from benchmarks.harness.simulated import make_csv_form, make_json_samples, make_soil_table
from soilcal.prediction.batch import MAX_CHUNK_SAMPLES
from tests.support.batch_requests import submit_batch, wait_for_batch


def test_a_batch_of_several_chunks_equals_predict(admin, model):
    body = make_json_samples(make_soil_table(MAX_CHUNK_SAMPLES + 50, seed=1))
    body["samples"][3]["spectrum"][5] = None
    body["samples"][600]["spectrum"] = [0.4]
    body["samples"][700]["spectrum"] = [1 + band % 2 for band in range(60)]
    batch = wait_for_batch(admin, submit_batch(admin, model, body))

    results = admin.get(f"{batch}/results")["results"]

    parts = (
        body | {"samples": body["samples"][start : start + 700]}
        for start in range(0, len(results), 700)
    )
    direct = [
        r for part in parts for r in admin.post(f"/v1/models/{model}/predict", part)["results"]
    ]
    summaries = [
        [(r["id"], r["status"], r["reasons"], list(r)) for r in result_list]
        for result_list in (results, direct)
    ]
    assert summaries[0] == summaries[1]
    values = [
        simulated.get_predicted_values({"results": result_list})
        for result_list in (results, direct)
    ]
    assert values[0] == pytest.approx(values[1], abs=1e-9)
    resource = admin.get(batch)
    assert sum(resource["statuses"].values()) == resource["samples"] == len(direct)
    assert (resource["statuses"]["invalid"], resource["reasons"]["length_mismatch"]) == (2, 1)


@pytest.fixture(scope="module")
def replicate_results(admin, model):
    """Results by id. A has an unusable scan, B an outlier, and M averages A's usable scans."""
    body = make_json_samples(make_soil_table(2))
    a, b = (np.array(sample["spectrum"]) for sample in body["samples"])
    scans = zip("ABABBAM", [a, b, a + 1e-4, b, b + 0.3, a * 1e31, a + 5e-5], strict=True)
    body["samples"] = [{"id": name, "spectrum": scan.tolist()} for name, scan in scans]
    batch = wait_for_batch(admin, submit_batch(admin, model, body))
    return {result["id"]: result for result in admin.get(f"{batch}/results")["results"]}


def test_usable_replicates_are_averaged(replicate_results):
    values = [replicate_results[name]["predictions"]["SOC"]["value"] for name in "AM"]
    assert values[0] == pytest.approx(values[1])


def test_unusable_replicate_is_reported(replicate_results):
    assert [reason["code"] for reason in replicate_results["A"]["reasons"]] == ["unusable_scan"]


def test_outlying_replicate_is_flagged(replicate_results):
    result = replicate_results["B"]
    assert result["status"] != "ok" and result["reasons"][-1]["code"] == "replicates_disagree"
    assert "scan 3" in result["reasons"][-1]["message"]


@pytest.mark.parametrize(
    ("first", "second", "code"),
    [
        ({"id": "a\0"}, {}, "bad_id"),
        ({"colour": "red"}, {}, "invalid_request"),
    ],
)
def test_invalid_sample_is_rejected_at_submission(admin, model, first, second, code):
    body = make_json_samples(make_soil_table(1))
    body["samples"] = [body["samples"][0] | changes for changes in (first, second)]
    response = submit_batch(admin, model, body)
    assert (response.status_code, response.json()["code"]) == (422, code)


def test_resend_returns_the_first_job_after_the_alias_moves(admin, dataset, key_for):
    for _ in range(2):
        simulated.calibrate_model(admin, dataset, "moving")
    body = make_json_samples(make_soil_table(3))
    headers = key_for("predict", "van") | {"Idempotency-Key": "k"}
    original = submit_batch(admin, "moving", body, headers=headers)
    admin.request("PUT", "/v1/models/moving/aliases/champion", json={"version": 2})

    resend = submit_batch(admin, "moving", dict(reversed(body.items())), headers=headers)

    assert resend.json()["id"] == original.json()["id"]
    assert admin.get(wait_for_batch(admin, resend))["version"] == 1
    assert admin.http.get("/v1/batches", headers=headers).json()["total"] == 1


def test_idempotency_key_with_other_options_is_rejected(admin, model, unique_name):
    body, headers = make_json_samples(make_soil_table(3)), {"Idempotency-Key": unique_name}
    wait_for_batch(admin, submit_batch(admin, model, body, headers=headers))
    response = submit_batch(admin, model, body, headers=headers, params={"coverage": 0.5})
    assert response.json()["code"] == "idempotency_key_reused"


def test_batch_protects_its_version_from_deletion(admin, dataset, unique_name):
    for _ in range(2):
        simulated.calibrate_model(admin, dataset, unique_name)
    body = make_json_samples(make_soil_table(3))
    batch = wait_for_batch(admin, submit_batch(admin, unique_name, body))
    admin.request("PUT", f"/v1/models/{unique_name}/aliases/champion", json={"version": 2})
    version_path = f"/v1/models/{unique_name}/versions/1"
    assert admin.http.delete(version_path).status_code == 409
    admin.request("DELETE", batch)
    assert admin.http.delete(version_path).status_code == 204


def test_batch_is_hidden_from_other_clients(admin, model, key_for, unique_name):
    body = make_json_samples(make_soil_table(3))
    batch = wait_for_batch(admin, submit_batch(admin, model, body, headers=key_for("predict")))
    headers = key_for("predict", unique_name)
    for path in ("/v1/batches", f"/v1/results?batch={batch.rpartition('/')[2]}"):
        assert admin.http.get(path, headers=headers).json()["total"] == 0
    for path in (batch, f"{batch}/results", f"{batch}/report"):
        assert admin.http.get(path, headers=headers).status_code == 404


@pytest.mark.parametrize(
    ("depths", "layer"),
    [
        ({"Depth (in)": "0-6"}, (0, 15.24)),
        ({"depth": "10–30 cm"}, (10, 30)),
        ({"depth_top_cm": "5", "depth_bottom_cm": "20"}, (5, 20)),
        ({"depth": "0-6"}, (None, None)),
    ],
)
def test_table_columns_are_parsed_into_sample_details(admin, model, depths, layer):
    columns = {"Lon": "9.5", "Lat": "48.25", "plot": "007"} | depths
    table = make_soil_table(2).with_columns(
        **{name: pl.lit(cell) for name, cell in columns.items()}
    )
    response = admin.http.post("/v1/batches", **make_csv_form(table, model=model))

    body = admin.get(f"{wait_for_batch(admin, response)}/results")

    result = body["results"][0]
    assert (result["longitude"], result["metadata"]["plot"]) == (9.5, "007")
    assert (result.get("depth_top_cm"), result.get("depth_bottom_cm")) == layer
    assert ("depth_not_read" in str(body["warnings"])) == (None in layer)


def test_files_on_different_grids_match_direct_prediction(admin, model):
    table = make_soil_table(4)
    wider = table.with_columns(pl.lit(0.4).alias("2200"))
    parts = [table[:1], wider[1:3], table[2:]]
    files = [("file", (f"{n}.csv", part.write_csv().encode())) for n, part in enumerate(parts)]
    form = {"model": model, "signal": "absorbance"}

    batch = wait_for_batch(admin, admin.http.post("/v1/batches", files=files, data=form))

    direct = admin.post(f"/v1/models/{model}/predict", make_json_samples(table))
    assert simulated.get_predicted_values(admin.get(f"{batch}/results")) == pytest.approx(
        simulated.get_predicted_values(direct)
    )
    assert admin.get(batch)["scans"] == 5


def test_grid_with_missing_bands_is_rejected_at_submission(admin, model):
    response = submit_batch(
        admin, model, make_json_samples(make_soil_table(2).drop("1000", "1020"))
    )
    assert (response.status_code, response.json()["code"]) == (422, "bands_missing")


def test_file_with_missing_bands_invalidates_only_its_rows(admin, model):
    parts = [make_soil_table()[:1].drop("1000", "1020"), make_soil_table()[20:21]]
    files = [("file", (f"{n}.csv", part.write_csv().encode())) for n, part in enumerate(parts)]
    form = {"signal": "absorbance"}

    batch = wait_for_batch(
        admin, admin.http.post("/v1/batches", files=files, data=form | {"model": model})
    )

    direct = admin.request("POST", f"/v1/models/{model}/predict", files=files, data=form).json()
    for document in (admin.get(f"{batch}/results"), direct):
        incomplete, complete = document["results"]
        assert (incomplete["status"], incomplete["reasons"][0]["code"]) == (
            "invalid",
            "bands_missing",
        )
        assert complete["status"] == "ok"
