import polars as pl
import pytest

from benchmarks.harness import simulated
from service.client import Client

PREDICT_COMMAND = "predict cli-limited two.csv --signal absorbance"


@pytest.fixture(scope="module")
def limited_model(admin, dataset):
    simulated.calibrate_model(admin, dataset, "cli-limited")


@pytest.fixture
def reporting_limit(soilcal, limited_model):
    """The model cli-limited with a lower limit of 50, and two.csv with samples below it."""
    ids = pl.Series(["limited-1", "limited-2"])
    simulated.make_soil_table()[[20, 20]].with_columns(sample_id=ids).write_csv("two.csv")
    soilcal("reporting cli-limited SOC --clear --lowest 50 --reason Trial")


def test_rule_change_preserves_other_fields(soilcal, reporting_limit):
    rules = soilcal("reporting cli-limited soc --decimals 0 --json").json
    assert rules == {"SOC": {"decimals": 0, "lowest": 50, "highest": None}}


def test_rule_change_requires_a_property(soilcal, reporting_limit):
    assert soilcal("reporting cli-limited --decimals 1").code == 2


def test_upper_limit_below_the_lower_limit_is_rejected(soilcal, reporting_limit):
    error = soilcal("reporting cli-limited SOC --highest 1").err
    assert error.startswith("soilcal: SOC: ") and "lowest" in error


def test_table_shows_the_limit(soilcal, reporting_limit):
    assert "<50" in soilcal(PREDICT_COMMAND).out


def test_csv_shows_the_limit(soilcal, reporting_limit):
    soilcal(f"{PREDICT_COMMAND} --instrument bench -o direct.csv")
    table = pl.read_csv("direct.csv").select("SOC", "model", "version", "instrument")
    assert table.row(0) == ("<50", "cli-limited", 1, "bench")


def test_batch_retains_the_limit_after_the_rule_is_cleared(soilcal, reporting_limit):
    batch_id = soilcal(f"{PREDICT_COMMAND} --batch --json").json["batch"]

    soilcal("reporting cli-limited SOC --clear")

    assert "<50" in soilcal("batches find limited-1").out
    assert "cannot hold <50" in soilcal(f"batches export {batch_id} --format senaite").err
    assert "<50" not in soilcal(PREDICT_COMMAND).out


def test_rule_is_not_saved_over_a_concurrent_edit(soilcal, admin, dataset, monkeypatch):
    simulated.calibrate_model(admin, dataset, "raced")
    path, send_request = "/v1/models/raced/reporting", Client.request

    def update_rules_before_put(client, method, *arguments, **options):
        if method == "PUT":
            admin.http.put(path, json={"SOC": {"lowest": 1}})
        return send_request(client, method, *arguments, **options)

    monkeypatch.setattr(Client, "request", update_rules_before_put)
    assert "rules_changed" in soilcal("reporting raced SOC --decimals 1").err
    assert admin.get(path)["SOC"] == {"decimals": None, "lowest": 1, "highest": None}
