"""The laboratory's page of the manual, run on Postgres."""

import json

import polars as pl
import pytest

from benchmarks.harness import simulated
from benchmarks.harness.servers import wait_until
from models_store.settings import Settings
from service.server import run_embedded_service
from tests.support.manual import run_page
from tests.support.quality_requests import (
    get_monitoring,
    make_prefixed_soils,
    offset_absorbance,
    store_batch,
)

ANALYSE = (
    "awk -F, 'NR == FNR {soc[$1] = $2; next} "
    """{print $0 "," soc[$1]}' truth.csv to-analyse.csv > analysed.csv\n"""
)


def test_a_new_version_comes_to_issue_results(postgres, receiver, tmp_path):
    scans, check_soil = (
        make_prefixed_soils("day-", 30, seed=5),
        make_prefixed_soils("", 1).with_columns(sample_id=pl.lit("QC-1")),
    )
    simulated.make_soil_table().write_csv(tmp_path / "library.csv")
    make_prefixed_soils("ring-", 30).write_csv(tmp_path / "ring-trial.csv")
    pl.concat([scans, check_soil]).drop("SOC", "clay").write_csv(tmp_path / "scans.csv")
    scans["sample_id", "SOC"].write_csv(tmp_path / "truth.csv")
    url = postgres.create_database()
    settings = Settings(home=tmp_path / "home", database_url=url, webhook_networks="127.0.0.1")
    with run_embedded_service(settings, workers=1) as client:
        key = client.post("/v1/keys", {"client": "lab", "role": "calibrate"})["key"]
        server = {"SOILCAL_URL": str(client.http.base_url).rstrip("/"), "SOILCAL_KEY": key}

        run_page("docs/guide/laboratory.md", tmp_path, before={4: ANALYSE}, **server)

        assert client.get("/v1/tests")["items"][0]["passed"]
        issued = (tmp_path / "issued.html").read_text()
        assert "day-S029" in issued and "QC-1" in issued
        assert get_monitoring(client, "topsoil")["samples"] == 20
        assert client.get("/v1/replays")["items"][0]["targets"]["SOC"]["pairs"] == 20
        both = pl.read_csv(tmp_path / "both-versions.csv")[:30]
        assert both["value"].to_list() == pytest.approx(scans["SOC"].to_list(), abs=0.2)

        client.post("/v1/webhooks", {"url": receiver.url, "kinds": ["control"]})
        lab = {"Authorization": f"Bearer {key}"}
        for offset in (0, 0, 0, 0, 0.02):
            batch = store_batch(
                client, "topsoil", offset_absorbance(check_soil, offset), lab, instrument="bench"
            )
        [(_, body)] = wait_until(lambda: receiver.requests, 30)
        event = json.loads(body)
        assert (event["type"], event["data"]["batch"]) == ("control.signal", batch)
        standing = client.get("/v1/control/signals", standing=True)["items"]
        assert event["data"]["signals"] == standing[::-1]
