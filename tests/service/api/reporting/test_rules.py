"""Setting reporting rules, and their effect on each output."""

from xml.etree import ElementTree

import polars as pl
import pytest

from benchmarks.harness.simulated import (
    get_predicted_values,
    make_csv_form,
    make_json_samples,
    make_soil_table,
)
from tests.support.batch_requests import parse_csv_rows, submit_batch, wait_for_batch

FORMATS = ("json", "csv", "geojson", "modus", "senaite")
RULE = {"decimals": 1, "lowest": 2, "highest": 4}
# SOC below, within and above the range of `RULE`.
TABLE = make_soil_table().sort("SOC")[[5, 20, 34]]
BODY = make_json_samples(TABLE)


@pytest.fixture(scope="module")
def model(new_model):
    return new_model("reported")


@pytest.fixture
def set_rules(admin, model):
    def put_rules(rules, **query):
        return admin.http.put(f"/v1/models/{model}/reporting", json=rules, params=query)

    yield put_rules
    put_rules({})


@pytest.fixture
def batch(admin, model, set_rules):
    """The path of a batch of `TABLE` that was submitted under `RULE`."""
    set_rules({"SOC": RULE}).raise_for_status()
    return wait_for_batch(admin, submit_batch(admin, model, BODY))


@pytest.fixture(scope="module")
def in_range_value(admin, model):
    return get_predicted_values(admin.post(f"/v1/models/{model}/predict", BODY))[1]


def download_export(admin, batch, output_format):
    params = {"format": output_format, "include": "caution"}
    return admin.request("GET", f"{batch}/results", params=params)


def test_property_names_are_normalized(set_rules):
    assert set_rules({"soc": RULE}).json() == {"SOC": RULE}


def test_json_has_reported_text_beside_unrounded_values(admin, model, batch, in_range_value):
    for document in (
        admin.post(f"/v1/models/{model}/predict", BODY),
        admin.get(f"{batch}/results"),
    ):
        reported = [result["predictions"]["SOC"]["reported"] for result in document["results"]]
        assert reported == ["<2", f"{in_range_value:.1f}", ">4"]
        assert get_predicted_values(document) == pytest.approx(TABLE["SOC"].to_list(), abs=0.2)


def test_csv_has_reported_values(admin, model, batch, in_range_value):
    rows = parse_csv_rows(download_export(admin, batch, "csv").text)
    assert [(row["SOC"], row["model"], row["version"]) for row in rows] == [
        (value, model, "1") for value in ("<2", f"{in_range_value:.1f}", ">4")
    ]


def test_senaite_has_only_values_in_range(admin, batch, in_range_value):
    lines = download_export(admin, batch, "senaite").text.splitlines()
    assert [line.split(",")[1] for line in lines[1:-1]] == [f"{in_range_value:.1f}"]


def test_modus_has_only_values_in_range(admin, batch, in_range_value):
    document = ElementTree.fromstring(download_export(admin, batch, "modus").content)
    assert [value.text for value in document.iter("Value")] == [f"{in_range_value:.1f}"]


def test_new_rules_change_no_earlier_export(admin, batch, set_rules):
    issued = [download_export(admin, batch, name).content for name in FORMATS]
    set_rules({"SOC": {"decimals": 4}}).raise_for_status()
    assert [download_export(admin, batch, name).content for name in FORMATS] == issued


@pytest.mark.usefixtures("batch")
def test_new_rules_apply_to_later_batches(admin, model, set_rules, in_range_value):
    set_rules({"SOC": {"decimals": 4}})
    later_batch = wait_for_batch(admin, submit_batch(admin, model, BODY))
    rows = parse_csv_rows(download_export(admin, later_batch, "csv").text)
    assert rows[1]["SOC"] == f"{in_range_value:.4f}"


def test_rule_changes_are_audited(admin, model, set_rules):
    set_rules({"SOC": RULE}, reason="Method 12")
    set_rules({"SOC": {"decimals": 4}})
    newest, previous = admin.get("/v1/audit", action="reporting_set", model=model)["items"][:2]
    assert (newest["before"], previous["reason"]) == ({"SOC": RULE}, "Method 12")


def test_an_edit_of_stale_rules_is_refused(admin, model, set_rules):
    path = f"/v1/models/{model}/reporting"
    headers = {"If-Match": admin.http.get(path).headers["ETag"]}
    first = admin.http.put(path, json={"SOC": {"lowest": 1}}, headers=headers)
    second = admin.http.put(path, json={"SOC": {"decimals": 1}}, headers=headers)

    assert (second.status_code, second.json()["code"]) == (412, "rules_changed")
    assert admin.get(path) == first.json()
    headers = {"If-Match": first.headers["ETag"]}
    assert admin.http.put(path, json={}, headers=headers).status_code == 200


def test_a_runs_points_obey_the_rules(admin, model, set_rules):
    set_rules({"SOC": {"lowest": 100}})
    table = make_soil_table(3).with_columns(longitude=pl.lit(9.5), latitude=pl.lit(48.1))
    job = admin.request("POST", "/v1/veris/runs", **make_csv_form(table, model=model)).json()
    points = f"/v1/veris/runs/{admin.wait_for_result(job)['run']}/points"
    set_rules({})
    rows = parse_csv_rows(admin.request("GET", points, params={"format": "csv"}).text)
    assert {(row["SOC"], row["model"], row["version"]) for row in rows} == {("<100", model, "1")}


@pytest.mark.parametrize(
    "rules",
    [
        {"sand": {"decimals": 1}},
        {"SOC": {"lowest": 3, "highest": 3}},
        {"SOC": {"decimals": -1}},
        {"SOC": {"decimals": 1.5}},
        {"SOC": {"least": 1}},
        {"SOC": {"decimals": 1}, "soc": {"decimals": 2}},
        {"SOC (dS/m)": {"lowest": 1}},
    ],
)
def test_bad_rules_change_nothing(admin, model, set_rules, rules):
    stored_rules = set_rules({"SOC (g/kg)": {"lowest": 2}}).json()
    assert stored_rules["SOC"]["lowest"] == 0.2
    assert set_rules(rules).status_code == 422
    assert admin.get(f"/v1/models/{model}/reporting") == stored_rules
