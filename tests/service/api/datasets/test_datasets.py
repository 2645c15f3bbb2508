from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from benchmarks.harness.simulated import WAVELENGTHS, make_csv_form, make_soil_table, upload_dataset


def test_resource_describes_the_upload(admin, dataset):
    resource = admin.get(f"/v1/datasets/{dataset}")
    assert (resource["samples"], resource["bands"]) == (40, len(WAVELENGTHS))
    assert resource["properties"]["SOC"] == {"samples": 40, "unit": "%", "method": None}


def test_summary_includes_each_property(admin, dataset):
    assert "clay" in str(admin.get(f"/v1/datasets/{dataset}/summary"))


def test_export_preserves_the_uploaded_spectra(admin, dataset):
    table = pl.read_csv(admin.request("GET", f"/v1/datasets/{dataset}/export").content)
    assert table["1400"].to_list() == make_soil_table()["1400"].to_list()


def test_adding_references_creates_a_new_dataset(admin, dataset):
    table = ("ph.csv", b"sample_id,pH\nS000,6.5\nS001,7.1\n")
    child = admin.request(
        "POST", f"/v1/datasets/{dataset}/references", files={"file": table}
    ).json()

    assert (child["parents"], child["properties"]["pH"]["samples"]) == ([dataset], 2)
    assert "pH" not in admin.get(f"/v1/datasets/{dataset}")["properties"]


def test_preview_returns_preprocessed_spectra(admin, dataset):
    raw = admin.get(f"/v1/datasets/{dataset}/spectra")["spectra"][3]["values"]
    preview = admin.post(f"/v1/datasets/{dataset}/preview", {"preprocess": [{"method": "snv"}]})
    expected = (raw - np.mean(raw)) / np.std(raw, ddof=1)
    np.testing.assert_allclose(preview["spectra"][3]["values"], expected)


@pytest.mark.parametrize("method", ["kmeans", "kennard_stone"])
def test_picks_are_distinct_samples(admin, dataset, method):
    picks = admin.get(f"/v1/datasets/{dataset}/picks", count=5, method=method)
    assert len(set(picks["ids"]) & set(make_soil_table()["sample_id"])) == 5


def test_retried_upload_creates_one_dataset(admin):
    def post_dataset(seed):
        form = make_csv_form(make_soil_table(seed=seed))
        return admin.http.post("/v1/datasets", headers={"Idempotency-Key": "upload"}, **form).json()

    initial_count = admin.get("/v1/datasets")["total"]
    with ThreadPoolExecutor(2) as pool:
        responses = [*pool.map(post_dataset, [1, 1]), post_dataset(1)]

    assert len({response["id"] for response in responses}) == 1
    assert admin.get("/v1/datasets", limit=1)["total"] == initial_count + 1
    assert post_dataset(2)["code"] == "idempotency_key_reused"


@pytest.mark.parametrize(
    ("fields", "expected_detail"),
    [({"signal": ""}, "signal"), ({"colour": "red"}, "colour"), ({"joins": "1500,2600"}, "2600")],
)
def test_invalid_form_error_names_the_field(admin, fields, expected_detail):
    response = admin.http.post("/v1/datasets", **make_csv_form(make_soil_table(), **fields))
    assert response.status_code == 422 and expected_detail in response.json()["detail"]


def test_truncated_upload_is_rejected(admin):
    request = admin.http.build_request("POST", "/v1/datasets", **make_csv_form(make_soil_table()))
    headers = {"Content-Type": request.headers["Content-Type"]}
    response = admin.http.post("/v1/datasets", content=request.read()[:-2000], headers=headers)
    assert response.json()["code"] == "bad_multipart"


def test_only_unused_dataset_can_be_deleted(admin, dataset, model):
    unused_path = f"/v1/datasets/{upload_dataset(admin, make_soil_table(seed=3))}"
    assert "versions" in admin.http.delete(f"/v1/datasets/{dataset}").json()["detail"]
    assert [admin.http.delete(unused_path).status_code for _ in range(2)] == [204, 404]


@pytest.fixture(scope="module")
def child_with_references(admin):
    spectra = b"id,SOC,400,500\na,1,.1,.2\nb,-99,.3,.4\nc,,.3,.4"
    form = {"signal": "reflectance", "name": "gappy", "instrument": "bench"}
    parent = admin.request("POST", "/v1/datasets", files={"file": spectra}, data=form).json()
    files = {"file": ("later.csv", b"Date,Code,soc\n2024-05-01,b,2")}
    return admin.request("POST", f"/v1/datasets/{parent['id']}/references", files=files).json()


def test_child_name_is_the_parents_with_a_suffix(child_with_references):
    assert child_with_references["name"] == "gappy (2)"


def test_child_inherits_the_instrument(child_with_references):
    assert child_with_references["instrument"] == "bench"


def test_child_inherits_warnings_that_still_apply(child_with_references):
    messages = {
        warning["code"]: warning["message"] for warning in child_with_references["warnings"]
    }
    assert "b (-99)" in messages["impossible_value"]
    assert messages["spectra_without_references"].endswith("(1): c.")


@pytest.fixture(scope="module")
def derived_dataset(admin, dataset):
    """Return a corrected merge of two datasets, whose second parent has since been deleted."""
    parents = [dataset, upload_dataset(admin, make_soil_table(5, seed=4))]
    edits = {"exclude": ["S001"], "corrections": {"S002": {"SOC": 9.5}}, "reason": "Checked again"}
    resource = admin.post("/v1/datasets/derived", {"parents": parents, "name": "both"} | edits)
    admin.request("DELETE", f"/v1/datasets/{parents[1]}", params={"reason": "Merged"})
    return resource


def test_derived_dataset_records_its_lineage(derived_dataset, dataset):
    first_parent, _ = derived_dataset["parents"]
    assert (derived_dataset["samples"], first_parent) == (44, dataset)
    assert "Checked again" in derived_dataset["lineage"][-1]


def test_sample_search_finds_the_corrected_value(admin, derived_dataset):
    page = admin.get(f"/v1/datasets/{derived_dataset['id']}/samples", search="s002", limit=1)
    assert (page["total"], page["items"][0]["values"]["SOC"]) == (2, 9.5)


def test_audit_log_records_the_value_before_a_correction(admin, derived_dataset):
    entry = admin.get("/v1/audit", action="dataset_value_corrected")["items"][0]
    assert float(entry["before"]["value"]) == make_soil_table()["SOC"][2]


def test_audit_log_records_the_reason_for_a_deletion(admin, derived_dataset):
    page = admin.get("/v1/audit", action="dataset_deleted", subject=derived_dataset["parents"][1])
    assert [entry["reason"] for entry in page["items"]] == ["Merged"]


def test_predict_key_can_inspect_files(admin, key_for):
    table = b"id,400,500\nS1.0,.1,.2\nS1.1,.1,.2\nS2.0,.3,.4\nS2.1,.3,.4"
    inspection = admin.request(
        "POST", "/v1/inspections", files={"file": table}, headers=key_for("predict")
    ).json()
    assert inspection["grouping"]["examples"] == {"S1": ["S1.0", "S1.1"], "S2": ["S2.0", "S2.1"]}
