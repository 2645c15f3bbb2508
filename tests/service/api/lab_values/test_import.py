"""Importing laboratory values: matching, parsing and corrections."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from soilcal.core.dataset import Column
from soilcal.quality.value_pairs import PropertySpec, build_pairs
from tests.support.quality_requests import (
    count_exclusions,
    get_monitoring,
    get_stored_lab_values,
    make_lab_values,
    make_prefixed_soils,
    post_lab_values,
    store_batch,
)


@pytest.fixture
def two_clients(admin, new_model, key_for, unique_name):
    """Two lab values, and the batch of the second. The first is the admin's, by another model."""
    table = make_prefixed_soils(unique_name, 2)
    store_batch(admin, new_model(f"{unique_name}-other"), table[:1])
    farm_batch = store_batch(admin, new_model(unique_name), table[1:], key_for("predict", "farm"))
    return make_lab_values(table, "SOC"), farm_batch


def test_model_restricts_the_matches(admin, two_clients, unique_name):
    problem = post_lab_values(admin, two_clients[0], model=unique_name).json()
    assert problem["code"] == "no_matching_ids" and "'farm'" in problem["detail"]


def test_results_of_other_clients_are_skipped_by_default(admin, two_clients):
    samples, _ = two_clients
    outcome = post_lab_values(admin, samples).json()
    assert outcome["unmatched"] == [samples[1]["id"]]
    assert outcome["warnings"][0]["code"] == "other_client"
    assert get_stored_lab_values(admin, samples[1]["id"]) == [None]


def test_client_or_batch_selects_results_of_another_client(admin, two_clients):
    samples, farm_batch = two_clients
    assert post_lab_values(admin, samples, client="farm").json()["added"] == 1
    assert post_lab_values(admin, samples, batch=farm_batch).json()["unchanged"] == 1


@pytest.fixture
def overlapping_batches(admin, model, key_for, unique_name):
    """A client's headers, two lab values, and their batch. A later batch repeats the second id."""
    table, headers = make_prefixed_soils(unique_name, 2), key_for("predict", "lab")
    batch_id = store_batch(admin, model, table, headers)
    store_batch(admin, model, table[1:], headers)
    return headers, make_lab_values(table, "SOC"), batch_id


def test_id_in_several_batches_fails_the_whole_import(admin, overlapping_batches):
    headers, samples, _ = overlapping_batches
    assert post_lab_values(admin, samples, headers).json()["code"] == "ambiguous_sample"
    assert get_stored_lab_values(admin, samples[0]["id"]) == [None]


def test_batch_resolves_an_ambiguous_id(admin, overlapping_batches):
    headers, samples, batch_id = overlapping_batches
    samples.append({"id": "unknown", "values": {"SOC": 1}})
    outcome = post_lab_values(admin, samples, headers, batch=batch_id).json()
    assert (outcome["added"], outcome["unmatched"]) == (2, ["unknown"])


def test_repeated_import_changes_nothing(admin, overlapping_batches):
    headers, samples, batch_id = overlapping_batches
    post_lab_values(admin, samples, headers, batch=batch_id).raise_for_status()
    assert post_lab_values(admin, samples, headers, batch=batch_id).json()["unchanged"] == 2


def test_predict_key_cannot_import_into_another_clients_batch(admin, key_for, overlapping_batches):
    _, samples, batch_id = overlapping_batches
    response = post_lab_values(admin, samples, key_for("predict", "stranger"), batch=batch_id)
    assert response.json()["code"] == "no_matching_ids"


def test_stored_value_is_overwritten_only_with_replace(admin, overlapping_batches):
    headers, samples, batch_id = overlapping_batches
    post_lab_values(admin, samples, headers, batch=batch_id).raise_for_status()
    correction = [{"id": samples[0]["id"], "values": {"SOC": "<0.2"}}]
    assert post_lab_values(admin, correction, headers).status_code == 409
    assert post_lab_values(admin, correction, headers, replace=True).json()["replaced"] == 1
    assert get_stored_lab_values(admin, samples[0]["id"]) == [0.1]


def test_ambiguous_check_soil_does_not_block_other_values(admin, new_model):
    model, table = new_model("sheeted"), make_prefixed_soils("sheet-", 2)
    admin.request("PUT", "/v1/check-soils/sheet-S000")
    store_batch(admin, model, table[:1])
    store_batch(admin, model, table)

    outcome = post_lab_values(admin, make_lab_values(table, "SOC"), model=model).json()

    assert (outcome["added"], outcome["unmatched"]) == (1, ["sheet-S000"])


def test_censored_or_invalid_cells_are_parsed(admin, new_model):
    model, table = new_model("cells"), make_prefixed_soils("cell-", 7)
    store_batch(admin, model, table)
    cells = zip(table["sample_id"], ["12.3", "<2", ">40", "n.d.", "9999", "-5", "700"], strict=True)
    rows = "".join(f"2027-01-05,7,{sample},{cell}\n" for sample, cell in cells)
    sheet = {"file": ("lab.csv", f"Date,Batch,Probe,soc g kg-1\n{rows}")}

    outcome = admin.request("POST", "/v1/lab-values", files=sheet).json()

    stored = [get_stored_lab_values(admin, sample)[0] for sample in table["sample_id"]]
    assert stored == [1.23, 0.1, 4, None, None, None, 70]
    codes = {warning["code"] for warning in outcome["warnings"]}
    assert codes >= {"not_detected", "impossible_value", "implausible_value"}
    summary = get_monitoring(admin, model)
    assert count_exclusions(summary["left_out"]) == {"above_limit": 1, "implausible": 1}
    assert summary["left_out"]["implausible"]["ids"] == ["cell-S006"]


@pytest.mark.parametrize("value", [9999, 740, -1, -999.9, 1e300])
def test_an_impossible_value_is_refused(admin, model, value):
    table = make_prefixed_soils(f"{value}-", 1)
    store_batch(admin, model, table)
    problem = post_lab_values(
        admin, [{"id": table["sample_id"][0], "values": {"SOC": value}}]
    ).json()
    assert problem["code"] == "no_values"


@pytest.mark.parametrize(
    ("name", "calibrated", "expected", "possible"),
    [
        ("clay", (4, 71), [740, 120, -1], [99, 0]),
        ("clay", (40, 710), [-9, 9999], [740, 999]),
        ("Ciso", (0.1, 9), [-1, -99, 99, 999.9], [12, 0]),
        ("d13C", (-29, -8), [-99, -999], [-9, -1]),
    ],
)
def test_calibrated_range_determines_impossible_values_without_a_unit(
    name, calibrated, expected, possible
):
    observed = np.array(expected + possible, float)
    column = Column(values=observed, below_limit=np.zeros(len(observed), bool))
    _, impossible = build_pairs(column, PropertySpec(name, None, None, calibrated))
    assert observed[impossible].tolist() == expected


@pytest.fixture
def conflicting_import(admin, new_model, unique_name):
    """Values for three samples, and their batch. The last SOC differs from a stored one."""
    table = make_prefixed_soils(unique_name, 3)
    batch_id = store_batch(admin, new_model(unique_name), table)
    samples = make_lab_values(table, "clay", "SOC")
    post_lab_values(admin, [samples[2] | {"values": {"SOC": "<0.2"}}]).raise_for_status()
    return samples, batch_id


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({}, "conflicting_references"),
        ({"replace": True, "methods": {"SOC": "Walkley-Black"}}, "method_conflict"),
        ({"units": {"SOC": "t/ha"}}, "unit_conflict"),
    ],
)
def test_failed_import_stores_nothing(admin, conflicting_import, options, code):
    samples, _ = conflicting_import
    assert post_lab_values(admin, samples, **options).json()["code"] == code
    assert get_stored_lab_values(admin, samples[0]["id"], "clay") == [None]


def test_correction_is_audited(admin, conflicting_import, unique_name):
    samples, batch_id = conflicting_import
    outcome = post_lab_values(admin, samples, replace=True, reason="Mistyped").json()

    assert (outcome["added"], outcome["replaced"]) == (5, 1)
    [entry] = admin.get("/v1/audit", action="lab_value_corrected", model=unique_name)["items"]
    assert [entry[field] for field in ("subject", "before", "after", "reason")] == [
        samples[2]["id"],
        {"SOC": "<0.2"},
        {"SOC": samples[2]["values"]["SOC"], "batch": batch_id},
        "Mistyped",
    ]


def test_concurrent_imports_lose_no_value(admin, new_model):
    model, table = new_model("crowded"), make_prefixed_soils("crowd-", 12)
    store_batch(admin, model, table)
    with ThreadPoolExecutor(2) as executor:
        responses = list(
            executor.map(lambda row: post_lab_values(admin, [row]), make_lab_values(table, "SOC"))
        )
    assert [response.json()["added"] for response in responses] == [1] * 12
    points = get_monitoring(admin, model)["points"]
    assert [(p["id"], p["observed"]) for p in points] == table["sample_id", "SOC"].rows()
