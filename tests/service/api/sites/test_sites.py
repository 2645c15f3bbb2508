from xml.etree import ElementTree

import numpy as np
import pytest

from tests.support.field_runs import SOILS, SPECTRA, download_table, make_track, upload_track


@pytest.fixture(scope="module")
def run(admin):
    return upload_track(admin)


def propose_sites(admin, run, count):
    features = admin.get(f"{run}/sites", count=count)["features"]
    return {site["properties"]["sample_id"]: site["properties"] for site in features}


def make_core(name, metres, value):
    """Return a core that is `metres` along the track."""
    longitude, latitude = np.array(make_track(2, metres))[:, 1]
    return {"id": name, "longitude": longitude, "latitude": latitude, "values": {"SOC": value}}


def download_dataset(admin, dataset):
    return download_table(admin, f"/v1/datasets/{dataset['id']}/export")


CORES = [make_core("on", 250, 1.5), make_core("between", 512.5, "<0.2")]


def test_each_spectral_cluster_gets_a_site_at_a_reading(admin):
    clusters = np.arange(90) // 30
    extremes = [SOILS["SOC"].arg_min(), SOILS["SOC"].arg_max(), SOILS["clay"].arg_max()]
    noise = np.random.default_rng(0).normal(0, 1e-5, (90, 60))
    run = upload_track(admin, SPECTRA[extremes][clusters] + noise)

    sites = admin.get(f"{run}/sites", count=3)["features"]

    rows = [int(site["properties"]["reading_id"]) - 1 for site in sites]
    assert sorted(clusters[rows]) == [0, 1, 2]
    coordinates = np.array([site["geometry"]["coordinates"] for site in sites])
    assert coordinates == pytest.approx(np.column_stack(make_track(90))[rows], abs=1e-7)


def test_more_sites_than_readings_are_rejected(admin, run):
    assert admin.http.get(f"{run}/sites?count=41").json()["code"] == "too_few_samples"


def test_a_site_name_identifies_one_reading_in_all_proposals(admin):
    run = upload_track(admin)

    first, second = propose_sites(admin, run, 4), propose_sites(admin, run, 9)

    assert list(first) == ["site-1", "site-2", "site-3", "site-4"]
    assert propose_sites(admin, run, 4) == first
    all_sites = first | second
    assert all_sites == second | first
    assert len({site["reading_id"] for site in all_sites.values()}) == len(all_sites)
    assert [proposal["count"] for proposal in admin.get(run)["proposals"]] == [9, 4]


def test_gpx_export_has_the_proposed_sites(admin, run):
    expected = {name: site["latitude"] for name, site in propose_sites(admin, run, 4).items()}
    gpx = ElementTree.fromstring(admin.request("GET", f"{run}/sites?count=4&format=gpx").content)
    latitudes = {point[0].text: float(point.get("lat")) for point in gpx}
    assert latitudes == pytest.approx(expected, abs=1e-7)


def test_cores_are_located_by_site_name(admin, run):
    sites = propose_sites(admin, run, 4)
    sheet = "Lab No;Marked;SOC\n801;Site 03;1,5\n802;site-1;2,5\n803;site-99;3,5\n"

    dataset = admin.request("POST", f"{run}/datasets", files={"file": ("lab.csv", sheet)}).json()

    table = download_dataset(admin, dataset)
    assert table["sample_id", "SOC"].rows() == [("site-3", 1.5), ("site-1", 2.5)]
    rows = [int(sites[name]["reading_id"]) - 1 for name in table["sample_id"]]
    assert table[:, -60:].to_numpy() == pytest.approx(SPECTRA[rows], abs=1e-6)
    assert "site-99" in dataset["warnings"][0]["message"]


def test_cores_without_site_names_or_coordinates_are_rejected(admin, run):
    response = admin.http.post(f"{run}/datasets", files={"file": ("lab.csv", "id,SOC\n1,2\n")})
    assert response.json()["code"] == "coordinates_required"


def test_a_core_gets_the_mean_of_the_readings_within_the_radius(admin, run):
    dataset = admin.post(f"{run}/datasets", {"sites": CORES, "radius": 13, "units": {"SOC": "%"}})

    assert list(dataset["properties"]) == ["SOC"]
    table = download_dataset(admin, dataset)
    assert table["SOC"].to_list() == ["1.5", "<0.2"]
    expected = np.array([SPECTRA[10], SPECTRA[20:22].mean(axis=0)])
    assert table[:, -60:].to_numpy() == pytest.approx(expected, abs=1e-6)


def test_a_core_without_readings_is_excluded_with_a_warning(admin, run):
    dataset = admin.post(f"{run}/datasets", {"sites": CORES})
    assert (dataset["samples"], dataset["warnings"][0]["code"]) == (1, "sites_without_readings")
    assert dataset["warnings"][0]["message"].endswith("between.")


def test_cores_far_from_all_readings_are_rejected(admin, run):
    response = admin.http.post(f"{run}/datasets", json={"sites": [CORES[0] | {"latitude": 9}]})
    assert response.json()["code"] == "no_readings_near_sites"


def test_cores_that_share_readings_are_one_validation_group(admin, run):
    distances = {"a": 250, "b": 280, "beside b": 285, "past b": 290}
    cores = [make_core(name, metres, metres / 5) for name, metres in distances.items()]

    table = download_dataset(admin, admin.post(f"{run}/datasets", {"sites": cores, "radius": 26}))

    expected = [SPECTRA[rows].mean(axis=0) for rows in ([9, 10], [11], [11], [12])]
    assert table[:, -60:].to_numpy() == pytest.approx(np.array(expected), abs=1e-6)
    assert table["same_soil"].to_list() == ["a", "b", "b", "past b"]
