"""Extending a dataset with laboratory values, over HTTP."""

import numpy as np
import polars as pl
import pytest

from benchmarks.harness import simulated
from benchmarks.harness.simulated import make_json_samples, make_soil_table
from tests.support.batch_requests import submit_batch, wait_for_batch
from tests.support.quality_requests import (
    make_lab_values,
    make_prefixed_soils,
    post_lab_values,
    store_batch,
)


@pytest.mark.parametrize(("options", "added_count"), [({}, 1), ({"include_implausible": True}, 2)])
def test_an_implausible_value_enters_a_dataset_only_on_request(
    admin, dataset, new_model, options, added_count
):
    model, table = (
        new_model(f"growth-{added_count}"),
        make_prefixed_soils(f"growth-{added_count}-", 2),
    )
    ordinary_id, mistyped_id = table["sample_id"]
    samples = [
        {"id": ordinary_id, "values": {"SOC": 2}},
        {"id": mistyped_id, "values": {"SOC": 60}},
    ]
    post_lab_values(admin, samples, batch=store_batch(admin, model, table)).raise_for_status()

    extended = admin.post(f"/v1/datasets/{dataset}/lab-values", {"model": model} | options)

    assert extended["samples"] == len(simulated.make_soil_table()) + added_count
    warnings = {warning["code"]: warning["message"] for warning in extended["warnings"]}
    assert f"{mistyped_id} (SOC 60)" in warnings["implausible_value"]


def test_soil_predicted_twice_is_added_once(admin, dataset, new_model, unique_name):
    model, table = new_model(unique_name), make_prefixed_soils(unique_name, 2)
    for _ in range(2):
        batch_id = store_batch(admin, model, table)
        post_lab_values(admin, make_lab_values(table, "SOC"), batch=batch_id).raise_for_status()
    extended = admin.post(f"/v1/datasets/{dataset}/lab-values", {"model": model})
    assert extended["samples"] == len(make_soil_table()) + 2


def test_check_soil_is_not_added(admin, dataset, new_model, unique_name):
    model, table = new_model(unique_name), make_prefixed_soils(unique_name, 2)
    admin.request("PUT", f"/v1/check-soils/{table['sample_id'][1]}")
    batch_id = store_batch(admin, model, table)
    post_lab_values(admin, make_lab_values(table, "SOC"), batch=batch_id).raise_for_status()
    extended = admin.post(f"/v1/datasets/{dataset}/lab-values", {"model": model})
    assert extended["samples"] == len(make_soil_table()) + 1


def test_dataset_upload_excludes_check_soils(admin):
    admin.request("PUT", "/v1/check-soils/uploaded-S001")
    dataset = simulated.upload_dataset(admin, make_prefixed_soils("uploaded-", 3))

    samples = admin.get(f"/v1/datasets/{dataset}/samples")["items"]
    assert [sample["id"] for sample in samples] == ["uploaded-S000", "uploaded-S002"]
    assert "check_soil" in [
        note["code"] for note in admin.get(f"/v1/datasets/{dataset}")["warnings"]
    ]


@pytest.fixture(scope="module")
def extension(admin, dataset):
    """Reflectance spectra, their batch id, and the dataset extended from a CSV of two of them."""
    simulated.calibrate_model(admin, dataset, "extended")
    ids = pl.Series(["007", "S001", "unanalysed"])
    table = make_prefixed_soils("", 3).with_columns(sample_id=ids)
    body = make_json_samples(table) | {"signal": "reflectance"}
    for sample in body["samples"]:
        sample["spectrum"] = (10 ** -np.array(sample["spectrum"])).tolist()
    batch_id = wait_for_batch(admin, submit_batch(admin, "extended", body)).split("/")[-1]
    rows = f"007;{batch_id};1,5;6,1\nS001;{batch_id};<0,2;n.d.\n"
    file = ("lab.csv", f"Report 12\n\nSample ID;Batch;soc (%);pH\n{rows}")
    outcome = admin.request("POST", "/v1/lab-values", files={"file": file}).json()
    assert [warning["code"] for warning in outcome["warnings"]] == ["not_detected", "not_a_target"]
    return table, batch_id, admin.post(f"/v1/datasets/{dataset}/lab-values", {"model": "extended"})


def test_analysed_samples_are_added_in_the_signal_of_the_dataset(admin, dataset, extension):
    table, batch_id, extended = extension
    export = admin.request("GET", f"/v1/datasets/{extended['id']}/export").content
    added = pl.read_csv(export, infer_schema=False)[40:]
    assert (extended["parents"], extended["samples"]) == ([dataset], 42)
    assert added["sample_id", "SOC", "pH"].rows() == [
        ("007", "1.5", "6.1"),
        (f"S001@{batch_id}", "<0.2", None),
    ]
    assert added[:, -60:].cast(float).to_numpy() == pytest.approx(table[:2, -60:].to_numpy())


def test_repeated_extension_adds_nothing(admin, extension):
    *_, extended = extension
    repeated = admin.post(f"/v1/datasets/{extended['id']}/lab-values", {"model": "extended"})
    exports = [admin.http.get(f"/v1/datasets/{item['id']}/export") for item in (extended, repeated)]
    assert repeated["samples"] == 42
    assert exports[1].content == exports[0].content
