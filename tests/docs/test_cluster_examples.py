"""The commands of the manual's pages, run against Postgres, Redis and Celery."""

import json
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
import shapefile
import standardwebhooks

from benchmarks.harness import simulated
from benchmarks.harness.reference_data import load_soils
from benchmarks.harness.servers import ADMIN_KEY, Deployment, wait_until
from benchmarks.harness.simulated_fields import make_rectangle
from benchmarks.harness.veris_files import make_field_spectra, make_vsec_log
from tests.support.batch_requests import parse_csv_rows
from tests.support.manual import run_page


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, postgres):
    directory = tmp_path_factory.mktemp("cluster")
    with Deployment(directory, postgres, workers=1, webhook_networks="127.0.0.1") as deployment:
        yield deployment.client


def run_page_on_cluster(page, cluster, directory, before=None, **variables):
    service = {"SOILCAL_URL": str(cluster.http.base_url).rstrip("/"), "SOILCAL_KEY": ADMIN_KEY}
    run_page(f"docs/guide/{page}", directory, before=before, **service, **variables)


def test_a_veris_run_becomes_a_map(cluster, tmp_path):
    """Real spectra and carbon values; each soil is a patch of five readings, 40 m from the next."""
    dataset = load_soils("limesoda_ssp58")
    soil = np.arange(5 * len(dataset.ids)) // 5
    longitude = 10 + soil % 8 * 0.0006 + np.arange(len(soil)) % 5 * 0.00002
    latitude = 50 + soil // 8 * 0.0004
    carbon = dataset.numbers["SOC"].values[soil]
    export = make_field_spectra(dataset.spectra.select_rows(soil), longitude, latitude)
    (tmp_path / "field spectra.txt").write_bytes(export)
    (tmp_path / "VSEC0001.DAT").write_bytes(make_vsec_log(longitude, latitude, soil, soil))
    (tmp_path / "north.geojson").write_text(
        json.dumps(make_rectangle(-20, -20, 330, 330, (10, 50)))
    )
    np.savetxt(tmp_path / "truth", carbon)
    laboratory = (
        "awk -F, 'NR == FNR {soc[NR] = $0; next} "
        """{print $1 "," (FNR > 1 ? soc[$4] : "SOC (g/dm3)")}' truth sites.csv > cores.csv\n"""
    )

    run_page_on_cluster("fields.md", cluster, tmp_path, before={1: laboratory})

    points = pl.read_csv(tmp_path / "points.csv")
    assert points["vsec_deep"].to_list() == soil.tolist()
    cored = soil[pl.read_csv(tmp_path / "sites.csv")["reading_id"].to_numpy() - 1]
    assert len(set(cored)) == 15
    uncored = ~np.isin(soil, cored) & points["SOC"].is_not_null().to_numpy()
    assert uncored.sum() > 150
    assert np.corrcoef(points["SOC"].to_numpy()[uncored], carbon[uncored])[0, 1] > 0.5
    assert (tmp_path / "carbon.tif").read_bytes().startswith(b"II*")
    zones = shapefile.Reader(tmp_path / "rates.zip").records()
    assert [zone["rate"] for zone in zones] == [120, 90, 60]
    assert "t/ha" in (tmp_path / "field.html").read_text()


def test_a_lims_makes_the_round_trip(cluster, tmp_path, receiver):
    dataset = simulated.upload_dataset(cluster, simulated.make_soil_table(), units='{"SOC": "%"}')
    simulated.calibrate_model(cluster, dataset, "carbon")
    soils = simulated.make_soil_table(12, seed=5)
    pl.concat([soils, soils]).drop("SOC", "clay").write_csv(tmp_path / "scans.csv")
    soils["sample_id", "SOC"][:8].write_csv(tmp_path / "lab.csv")

    run_page_on_cluster("lims.md", cluster, tmp_path, LIMS_URL=receiver.url)

    def read_output(name):
        return (tmp_path / name).read_text()

    response = json.loads(read_output("results.json"))
    values = simulated.get_predicted_values(response)
    assert values == pytest.approx(soils["SOC"].to_list(), abs=0.2)
    reported = {
        result["id"]: f"{value:.2f}"
        for result, value in zip(response["results"], values, strict=True)
    }
    assert [row["SOC"] for row in parse_csv_rows(read_output("results.csv"))] == list(
        reported.values()
    )
    for held_back in json.loads(read_output("held-back.json"))["items"]:
        assert held_back["status"] != "ok" and reported.pop(held_back["id"]) in read_output(
            "report.html"
        )
    modus = ElementTree.parse(tmp_path / "results.xml")
    assert [value.text for value in modus.iter("Value")] == list(reported.values())
    lines = [f"{sample},{value}," for sample, value in reported.items()]
    assert read_output("senaite.csv").splitlines() == [",TotalC,end", *lines, "end,,"]
    assert json.loads(read_output("monitoring.json"))["targets"]["SOC"]["samples"] == 8
    [(headers, body)] = wait_until(lambda: receiver.requests, 30)
    checker = standardwebhooks.Webhook(read_output("webhook-secret.txt").strip())
    assert checker.verify(body, dict(headers))["data"]["result"] == {"batch": response["batch"]}
