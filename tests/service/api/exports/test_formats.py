"""The content of each export format, and what LIMS formats hold back."""

from xml.etree import ElementTree

import pytest

from benchmarks.harness.simulated import (
    make_json_samples,
    make_soil_table,
)
from tests.support.batch_requests import parse_csv_rows, submit_batch, wait_for_batch

LOCATION = {"longitude": 9.5, "latitude": 48.1, "depth_top_cm": 0, "depth_bottom_cm": 30}
OUT_OF_DOMAIN_SPECTRUM = [1 + band % 2 for band in range(60)]


def download_export(admin, batch, output_format, **query):
    return admin.request("GET", f"{batch}/results", params={"format": output_format, **query})


@pytest.fixture(scope="module")
def extrapolated_batch(admin, model):
    """A batch with special characters in its text, whose second sample is rejected."""
    body = make_json_samples(make_soil_table(3)) | {"extrapolate": True, "name": "order <7>"}
    body["samples"][0] |= LOCATION | {"id": "=1+1", "metadata": {"farm": "@home", "wet": True}}
    body["samples"][1]["spectrum"] = OUT_OF_DOMAIN_SPECTRUM
    body["samples"][2]["id"] = "a,b"
    return wait_for_batch(admin, submit_batch(admin, model, body))


def test_json_has_the_submitted_details(admin, extrapolated_batch):
    result = download_export(admin, extrapolated_batch, "json").json()["results"][0]
    assert result.items() >= LOCATION.items() and result["metadata"]["wet"] is True


def test_csv_has_no_value_for_a_rejected_sample(admin, extrapolated_batch):
    row = parse_csv_rows(download_export(admin, extrapolated_batch, "csv").text)[1]
    assert (row["status"], row["SOC"]) == ("rejected", "")


def test_csv_escapes_formulas(admin, extrapolated_batch):
    row = parse_csv_rows(download_export(admin, extrapolated_batch, "csv").text)[0]
    assert (row["sample_id"], row["farm"]) == ("'=1+1", "'@home")


def test_modus_has_the_exact_names_of_unrejected_samples(admin, extrapolated_batch):
    response = download_export(admin, extrapolated_batch, "modus", include="caution")
    document = ElementTree.fromstring(response.content)
    assert [number.text for number in document.iter("SampleNumber")] == ["=1+1", "a,b"]
    assert document.findtext(".//EventCode") == "order <7>"


def test_senaite_uses_the_requested_keywords(admin, extrapolated_batch):
    response = download_export(admin, extrapolated_batch, "senaite", keywords="SOC:TotalC")
    assert response.text.splitlines()[::2] == [",TotalC,end", "end,,"]


def make_mixed_request():
    """Build a request for S020 (`ok`), `a,b` (`ok`), S022 (rejected) and S023 (`caution`)."""
    body = make_json_samples(make_soil_table()[[20, 20, 22, 23, 23]]) | {"name": "Order 7/é"}
    _, with_comma, rejected, replicate, other_replicate = body["samples"]
    with_comma["id"], rejected["spectrum"] = "a,b", OUT_OF_DOMAIN_SPECTRUM
    other_replicate["spectrum"] = [value + 0.004 for value in other_replicate["spectrum"]]
    other_soil = make_json_samples(make_soil_table().sort("SOC")[[5]])["samples"][0]
    replicate["spectrum"] = other_soil["spectrum"]
    return body


@pytest.fixture(scope="module")
def mixed_batch(admin, model):
    batch = wait_for_batch(admin, submit_batch(admin, model, make_mixed_request()))
    statuses = [result["status"] for result in admin.get(f"{batch}/results")["results"]]
    assert statuses == ["ok", "ok", "rejected", "caution"]
    return batch


def test_senaite_has_only_ok_samples_with_valid_ids(admin, mixed_batch):
    lines = download_export(admin, mixed_batch, "senaite").text.splitlines()
    assert [line.split(",")[0] for line in lines] == ["", "S020", "end"]


@pytest.mark.parametrize(
    ("output_format", "ids", "count"),
    [("senaite", "a%2Cb,S022,S023", "3"), ("modus", "S022,S023", "2")],
)
def test_headers_list_the_held_back_samples(admin, mixed_batch, output_format, ids, count):
    headers = download_export(admin, mixed_batch, output_format).headers
    assert (headers["Soilcal-Held-Back"], headers["Soilcal-Samples-Left-Out"]) == (ids, count)


def test_file_name_identifies_the_export(admin, mixed_batch):
    headers = download_export(admin, mixed_batch, "senaite").headers
    file_name = f"batch-Order-7-{mixed_batch.rpartition('/')[2]}-senaite.csv"
    assert headers["Content-Disposition"] == f'attachment; filename="{file_name}"'


def test_held_back_samples_are_listed_with_reasons(admin, mixed_batch):
    samples = admin.get(f"{mixed_batch}/held-back", format="senaite")["items"]
    assert [sample["id"] for sample in samples] == ["a,b", "S022", "S023"]
    assert "comma" in samples[0]["message"]


def test_modus_includes_caution_values_only_on_request(admin, mixed_batch):
    assert "S023" not in download_export(admin, mixed_batch, "modus").text
    assert "S023" in download_export(admin, mixed_batch, "modus", include="caution").text


def test_unknown_property_is_rejected(admin, mixed_batch):
    response = admin.http.get(f"{mixed_batch}/results?format=csv&property=sand")
    assert response.json()["code"] == "unknown_target"


@pytest.mark.parametrize("output_format", ["modus", "senaite"])
def test_lims_export_without_samples_fails(admin, model, output_format):
    body = make_mixed_request()
    batch = wait_for_batch(
        admin, submit_batch(admin, model, body | {"samples": body["samples"][3:]})
    )
    problem = admin.http.get(f"{batch}/results?format={output_format}").json()
    assert problem["code"] == "nothing_to_export" and "include=caution" in problem["detail"]
