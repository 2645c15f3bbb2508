"""Shared charts, immutable exports and addenda, on SQLite and on Postgres."""

from itertools import count

import polars as pl
import pytest

from benchmarks.harness import simulated
from models_store.settings import Settings
from service.server import run_embedded_service
from tests.support.quality_requests import offset_absorbance, store_batch

BASELINE_SHIFTS = (0, 1e-4, -1e-4, 2e-4, -2e-4)
# 18 times the minimum SD of the mean absorbance.
ABSORBANCE_SHIFT = 0.009
EXPORT_FORMATS = ("json", "csv", "geojson", "modus", "senaite")
LABORATORY_NUMBERS = count()


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def service(request, tmp_path_factory):
    url = (
        request.getfixturevalue("postgres").create_database() if request.param != "sqlite" else None
    )
    settings = Settings(home=tmp_path_factory.mktemp("control"), database_url=url)
    with run_embedded_service(settings, workers=1) as client:
        dataset = simulated.upload_dataset(
            client, simulated.make_soil_table(), units='{"SOC": "%"}'
        )
        simulated.calibrate_model(client, dataset, "carbon")
        yield client


class Laboratory:
    """A check soil with two clients, `first` and `second`, and an unrelated client, `farm`."""

    def __init__(self, service):
        self.service, number = service, next(LABORATORY_NUMBERS)
        self.soil_id = f"QC-{number}"
        self.clients = {name: f"{name}-{number}" for name in ("first", "second", "farm")}
        self.headers = {}
        for name, client in self.clients.items():
            key = service.post("/v1/keys", {"client": client, "role": "predict"})["key"]
            self.headers[name] = {"Authorization": f"Bearer {key}"}

    def set_check_soil(self, soil_id=None):
        body = {"clients": [self.clients["first"], self.clients["second"]]}
        path = f"/v1/check-soils/{soil_id or self.soil_id}"
        return self.service.request("PUT", path, json=body).json()

    def remove_check_soil(self):
        self.service.request("DELETE", f"/v1/check-soils/{self.soil_id}")

    def send_batch(self, *shifts, client="first", soil_id=None, instrument="bench"):
        """Submit one ordinary sample, and a scan of the check soil for each of `shifts`."""
        soil = simulated.make_soil_table()[20].with_columns(
            sample_id=pl.lit(soil_id or self.soil_id)
        )
        table = pl.concat(
            [simulated.make_soil_table()[21], *(offset_absorbance(soil, shift) for shift in shifts)]
        )
        return store_batch(
            self.service, "carbon", table, self.headers[client], instrument=instrument
        )

    def submit_baseline(self):
        self.set_check_soil()
        return [self.send_batch(shift) for shift in BASELINE_SHIFTS]

    def get_batch(self, batch_id):
        return self.service.get(f"/v1/batches/{batch_id}")

    def get_codes(self, batch_id, field):
        return [entry["code"] for entry in self.get_batch(batch_id)[field]]

    def get_absorbance_rules(self, batch_id):
        signals = self.get_batch(batch_id)["signals"]
        return [signal["rule"] for signal in signals if signal["quantity"] == "mean absorbance"]

    def get_absorbance_limits(self):
        charts = self.service.get("/v1/control/charts", check_soil=self.soil_id)["items"]
        (chart,) = [chart for chart in charts if chart["quantity"] == "mean absorbance"]
        return chart["limits"]

    def count_signals(self, client="first", **query):
        params = query | {"check_soil": self.soil_id}
        path, headers = "/v1/control/signals", self.headers[client]
        return self.service.request("GET", path, params=params, headers=headers).json()["total"]

    def download_text(self, batch_id, resource, **params):
        return self.service.request("GET", f"/v1/batches/{batch_id}/{resource}", params=params).text

    def download_all_exports(self, batch_id):
        """Download every export, and the report without its addenda."""
        report = self.download_text(batch_id, "report").partition("</article>")[0]
        exports = [self.download_text(batch_id, "results", format=name) for name in EXPORT_FORMATS]
        return [*exports, report.partition('<section class="card">\n  <h2>Addenda')[0].strip()]


@pytest.fixture
def lab(service):
    return Laboratory(service)


def test_shift_from_second_client_signals_on_the_shared_chart(lab):
    lab.submit_baseline()
    batch_id = lab.send_batch(ABSORBANCE_SHIFT, client="second")
    assert lab.get_absorbance_rules(batch_id) == ["past_action"]
    assert lab.count_signals("first", standing=True) and not lab.count_signals("farm")


def test_another_clients_sample_with_the_same_id_is_an_ordinary_one(lab):
    lab.submit_baseline()
    limits = lab.get_absorbance_limits()
    batch_id = lab.send_batch(0, client="farm")
    assert lab.soil_id in lab.download_text(batch_id, "results", format="senaite")
    assert lab.get_absorbance_limits() == limits
    assert lab.get_codes(batch_id, "warnings") == ["not_a_check_soil"]


def test_only_its_clients_laboratory_values_are_left_out_of_monitoring(lab, service):
    lab.set_check_soil()
    left_out = {}
    for client in ("first", "farm"):
        batch_id = lab.send_batch(0, client=client)
        samples = [{"id": lab.soil_id, "values": {"SOC": 3}}]
        service.post("/v1/lab-values", {"samples": samples, "batch": batch_id})
        monitoring = service.get("/v1/models/carbon/versions/1/monitoring", batch=batch_id)
        left_out[client] = list(monitoring["targets"]["SOC"]["left_out"])
    assert left_out == {"first": ["check_soil"], "farm": []}


def test_two_scans_that_average_to_the_centre_both_signal(lab):
    lab.submit_baseline()
    assert (
        lab.get_absorbance_rules(lab.send_batch(ABSORBANCE_SHIFT, -ABSORBANCE_SHIFT))
        == ["past_action"] * 2
    )


def test_each_scan_is_charted_with_its_own_predicted_value(lab, service):
    lab.set_check_soil()
    soils = simulated.make_soil_table()[[20, 21]]
    table = soils.with_columns(sample_id=pl.lit(lab.soil_id))
    batch_id = store_batch(service, "carbon", table, lab.headers["first"])
    points = service.get("/v1/control/scans", batch=batch_id)["items"][::-1]
    expected = service.post("/v1/models/carbon/predict", simulated.make_json_samples(soils))
    charted = [point["value"] for point in points if point["quantity"] == "SOC"]
    assert charted == pytest.approx(simulated.get_predicted_values(expected))


def test_deleting_a_batch_removes_its_scan_from_the_limits(lab, service):
    lab.set_check_soil()
    outlier_id = lab.send_batch(0.05)
    lab.submit_baseline()
    service.request("DELETE", f"/v1/batches/{outlier_id}")
    clean_lab = Laboratory(service)
    clean_lab.submit_baseline()
    assert lab.get_absorbance_limits() == clean_lab.get_absorbance_limits()


def test_an_id_matches_in_any_letter_case(lab):
    lab.submit_baseline()
    batch_id = lab.send_batch(ABSORBANCE_SHIFT, soil_id=lab.soil_id.lower())
    assert lab.get_absorbance_rules(batch_id) == ["past_action"]
    assert "check soil" in lab.download_text(batch_id, "held-back")
    assert lab.set_check_soil(lab.soil_id.lower())["id"] == lab.soil_id


def test_an_id_with_other_separators_gets_a_warning(lab):
    lab.set_check_soil()
    batch_id = lab.send_batch(0, soil_id=lab.soil_id.replace("-", " "))
    assert lab.get_codes(batch_id, "warnings") == ["not_a_check_soil"]


def test_batch_reports_a_standing_signal_on_its_instrument(lab):
    lab.submit_baseline()
    signal_id = lab.send_batch(ABSORBANCE_SHIFT)
    batch_id = lab.send_batch(client="second")
    unaffected = [lab.send_batch(instrument="probe"), lab.send_batch(client="farm")]
    unaffected += [lab.send_batch(0), lab.send_batch()]

    assert {signal["batch"] for signal in lab.get_batch(batch_id)["standing_signals"]} == {
        signal_id
    }
    assert "standing_signal" in lab.download_text(batch_id, "results")
    assert "not cleared when this batch ended" in lab.download_text(batch_id, "report")
    assert lab.get_codes(batch_id, "addenda") == ["later_check"]
    assert [lab.get_codes(other_id, "warnings") for other_id in unaffected] == [[]] * 4


def test_naming_a_check_soil_changes_no_earlier_export(lab):
    batch_ids = [lab.send_batch(0), lab.send_batch(0, client="farm")]
    issued = list(map(lab.download_all_exports, batch_ids))
    lab.set_check_soil()
    assert list(map(lab.download_all_exports, batch_ids)) == issued
    addenda = [lab.get_codes(batch_id, "addenda") for batch_id in batch_ids]
    assert addenda == [["check_soil_named"], []]


def test_a_later_signal_is_a_dated_addendum(lab):
    lab.submit_baseline()
    batch_id = lab.send_batch()
    issued = lab.download_all_exports(batch_id)
    signal_id = lab.send_batch(ABSORBANCE_SHIFT, client="second")

    assert lab.download_all_exports(batch_id) == issued
    (addendum,) = lab.get_batch(batch_id)["addenda"]
    assert (addendum["code"], addendum["source_batch"]) == ("later_signal", signal_id)
    printed = lab.download_text(batch_id, "report").partition("<h2>Addenda")[2]
    assert addendum["created_at"][:10] in printed and "past the action limit" in printed


def test_removing_a_check_soil_erases_no_signal(lab):
    lab.submit_baseline()
    batch_id = lab.send_batch(ABSORBANCE_SHIFT)
    issued = lab.download_all_exports(batch_id)
    lab.remove_check_soil()

    assert lab.download_all_exports(batch_id) == issued
    assert lab.get_absorbance_rules(batch_id) == ["past_action"]
    assert lab.get_codes(batch_id, "addenda") == ["check_soil_removed"]
    assert lab.get_codes(lab.send_batch(), "warnings") == ["standing_signal"]


@pytest.mark.parametrize("remedy", ["restart", "replacement", "naming again"])
def test_a_removed_check_soils_signal_can_be_cleared(lab, service, remedy):
    lab.submit_baseline()
    lab.send_batch(ABSORBANCE_SHIFT)
    lab.remove_check_soil()
    assert lab.count_signals(standing=True)
    if remedy == "restart":
        body = {"check_soil": lab.soil_id, "instrument": "bench"}
        service.request("POST", "/v1/control/restarts", json=body)
    elif remedy == "replacement":
        lab.send_batch(0, soil_id=lab.set_check_soil(f"new-{lab.soil_id}")["id"])
    else:
        lab.set_check_soil()
    assert lab.count_signals() and not lab.count_signals(standing=True)


def test_deleting_the_batch_of_a_signal_changes_no_other_batchs_export(lab, service):
    previous_id = lab.submit_baseline()[-1]
    signal_id = lab.send_batch(ABSORBANCE_SHIFT)
    later_id = lab.send_batch()
    issued = lab.download_all_exports(later_id)
    service.request("DELETE", f"/v1/batches/{signal_id}")

    assert lab.download_all_exports(later_id) == issued
    assert lab.get_codes(later_id, "addenda") == ["signal_withdrawn"]
    assert lab.get_codes(previous_id, "addenda") == ["later_signal", "signal_withdrawn"]


def test_baseline_scans_give_no_signal(lab):
    batch_ids = [*lab.submit_baseline(), lab.send_batch(0)]
    assert [lab.get_batch(batch_id)["signals"] for batch_id in batch_ids] == [[]] * 6


@pytest.mark.parametrize("source", [{"instrument": "probe"}, {"client": "farm"}])
def test_shift_from_another_source_does_not_signal(lab, source):
    lab.submit_baseline()
    assert lab.get_batch(lab.send_batch(ABSORBANCE_SHIFT, **source))["signals"] == []


def test_scan_in_control_clears_a_standing_signal(lab):
    lab.submit_baseline()
    lab.send_batch(ABSORBANCE_SHIFT)
    assert lab.count_signals(standing=True)
    assert lab.get_batch(lab.send_batch(0))["signals"] == []
    assert not lab.count_signals(standing=True)


def test_rejected_scan_signals(lab):
    lab.submit_baseline()
    signals = lab.get_batch(lab.send_batch(1))["signals"]
    assert [signal["rule"] for signal in signals if signal["quantity"] == "SOC"] == ["no_value"]


def test_restart_discards_the_limits(lab, service):
    lab.submit_baseline()
    lab.send_batch(ABSORBANCE_SHIFT)
    body = {"check_soil": lab.soil_id, "instrument": "bench"}
    service.request("POST", "/v1/control/restarts", json=body)
    assert not lab.count_signals(standing=True)
    assert lab.get_batch(lab.send_batch(ABSORBANCE_SHIFT))["signals"] == []


def test_removing_a_check_soil_with_a_slash_in_its_id_closes_its_charts(lab, service):
    soil_id, encoded_id = f"{lab.soil_id}/a", f"{lab.soil_id}%2Fa"
    lab.set_check_soil(encoded_id)
    lab.send_batch(0, soil_id=soil_id)
    assert service.get("/v1/control/charts", check_soil=soil_id)["total"]
    service.request("DELETE", f"/v1/check-soils/{encoded_id}")
    assert service.get("/v1/control/charts", check_soil=soil_id)["total"] == 0
