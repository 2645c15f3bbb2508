"""A batch's GeoJSON, and LIMS exports of ids that several samples share."""

from xml.etree import ElementTree

import pytest

from benchmarks.harness.simulated import make_json_samples, make_soil_table
from tests.support.batch_requests import submit_batch, wait_for_batch

TOPSOIL = {"depth_top_cm": 0, "depth_bottom_cm": 10}
SUBSOIL = {"depth_top_cm": 10, "depth_bottom_cm": 30}
DIFFERENCES = {
    "depth": (TOPSOIL, SUBSOIL),
    "label": ({"metadata": {"layer": "A"}}, {"metadata": {"layer": "B"}}),
    "date": ({"metadata": {"sampled": "2022-04-01"}}, {"metadata": {"sampled": "2027-04-01"}}),
    "position": ({"longitude": 9, "latitude": 48}, {"longitude": 9.5, "latitude": 48}),
    "depth and date": (
        TOPSOIL | {"metadata": {"sampled": "2022-04-01"}},
        SUBSOIL | {"metadata": {"sampled": "2027-04-01"}},
    ),
}


def submit_pair(admin, model, first_details, second_details, **options):
    """Submit a batch with two samples under the id `core-7`, and the sample S022."""
    body = make_json_samples(make_soil_table()[[20, 21, 22]]) | options
    for sample, details in zip(body["samples"], (first_details, second_details), strict=False):
        sample |= {"id": "core-7"} | details
    return wait_for_batch(admin, submit_batch(admin, model, body))


def download_export(admin, batch, output_format, **params):
    return admin.request("GET", f"{batch}/results", params={"format": output_format, **params})


def test_geojson_has_each_result_at_its_position(admin, model):
    batch = submit_pair(admin, model, *DIFFERENCES["position"])
    features = download_export(admin, batch, "geojson").json()["features"]
    results = admin.get(f"{batch}/results")["results"]
    points = [feature["geometry"] and feature["geometry"]["coordinates"] for feature in features]
    assert points == [[9, 48], [9.5, 48], None]
    assert [feature["properties"]["SOC"] for feature in features] == [
        result["predictions"]["SOC"]["value"] for result in results
    ]


@pytest.mark.parametrize("difference", DIFFERENCES)
def test_senaite_omits_an_id_shared_by_several_samples(admin, model, difference):
    response = download_export(
        admin, submit_pair(admin, model, *DIFFERENCES[difference]), "senaite"
    )
    assert [line.split(",")[0] for line in response.text.splitlines()] == ["", "S022", "end"]
    assert response.headers["Soilcal-Held-Back"] == "core-7,core-7"


def test_senaite_omits_a_shared_id_even_if_one_sample_is_rejected(admin, model):
    rejected = TOPSOIL | {"spectrum": [1 + band % 2 for band in range(60)]}
    assert (
        "core-7"
        not in download_export(admin, submit_pair(admin, model, rejected, SUBSOIL), "senaite").text
    )


@pytest.mark.parametrize("difference", sorted(DIFFERENCES.keys() - {"depth"}))
def test_modus_omits_a_shared_id_unless_only_depth_differs(admin, model, difference):
    batch = submit_pair(admin, model, *DIFFERENCES[difference])
    assert "core-7" not in download_export(admin, batch, "modus").text
    held_back = admin.get(f"{batch}/held-back", format="modus")["items"]
    assert ["several samples" in sample["message"] for sample in held_back] == [True, True]


def test_modus_lists_an_ids_depths_in_one_sample(admin, model):
    batch = submit_pair(admin, model, TOPSOIL, SUBSOIL)
    document = ElementTree.fromstring(download_export(admin, batch, "modus").content)
    names = {ref.get("DepthID"): ref.findtext("Name") for ref in document.iter("DepthRef")}
    (sample,) = document.findall(".//SoilSample/SampleMetaData[SampleNumber='core-7']/..")
    values = {names[d.get("DepthID")]: d.findtext(".//Value") for d in sample.iter("Depth")}
    results = admin.get(f"{batch}/results")["results"]
    top, bottom, _ = (result["predictions"]["SOC"]["reported"] for result in results)
    assert values == {"0-10 cm": top, "10-30 cm": bottom}


@pytest.mark.parametrize("output_format", ["modus", "senaite"])
def test_lims_export_fails_at_a_coverage_without_intervals(admin, model, output_format):
    batch = submit_pair(admin, model, {"id": "a"}, {"id": "b"}, coverage=0.999)
    params = {"format": output_format, "include": "caution"}
    problem = admin.http.get(f"{batch}/results", params=params).json()
    assert problem["code"] == "nothing_to_export" and "no interval" in problem["detail"]
