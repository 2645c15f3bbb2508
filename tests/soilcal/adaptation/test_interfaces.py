"""Adaptation over HTTP, on the command line and in Python."""

import re

import polars as pl
import pytest

import soilcal as package
from benchmarks.harness import simulated
from benchmarks.harness.servers import ROOT
from soilcal.report.templating import format_number

BANDS = pl.col("^[0-9]+$")
PAGE = ROOT / "docs/guide/adaptation.md"


def simulate_second_instrument(table):
    return table.with_columns(BANDS * 1.1 + 0.05)


def make_rescans(ids):
    table = simulated.make_soil_table().filter(pl.col("sample_id").is_in(ids))
    return simulate_second_instrument(table.drop("SOC", "clay"))


@pytest.fixture(scope="module")
def adaptation_result(admin, dataset):
    """Adapt version 1 of the model "portable" on 8 proposed pairs, and return the job's result."""
    simulated.calibrate_model(admin, dataset, "portable")
    ids = admin.get("/v1/models/portable/versions/champion/pairs", count=8)["ids"]
    scans = simulated.upload_dataset(admin, make_rescans(ids), instrument="second")
    request = {"parent": {"model": "portable"}, "dataset": scans, "model": "portable"}
    return admin.wait_for_result(admin.post("/v1/adaptations", request | {"pairs": dataset}))


@pytest.fixture(scope="module")
def imported_model(admin, adaptation_result):
    exported = admin.request("GET", "/v1/models/portable/versions/2/export").content
    files = {"file": ("m.soilcal", exported)}
    admin.request("POST", "/v1/models/portable-copy/versions", files=files)
    return "portable-copy"


def assert_predicts_second_instrument(admin, model, offset=0, **params):
    soils = simulated.make_soil_table(30, seed=1)
    body = simulated.make_json_samples(simulate_second_instrument(soils))
    values = simulated.get_predicted_values(
        admin.post(f"/v1/models/{model}/predict", body, **params)
    )
    assert values == pytest.approx((soils["SOC"] + offset).to_list(), abs=0.3)


def test_pairs_are_proposed_from_the_versions_dataset(admin, model, dataset):
    proposed = admin.get(f"/v1/models/{model}/versions/1/pairs", count=8)
    assert (proposed["dataset"], len(set(proposed["ids"]))) == (dataset, 8)


def test_adaptation_registers_a_version_with_its_parent(admin, dataset, adaptation_result):
    assert adaptation_result == {"model": "portable", "version": 2}
    version = admin.get("/v1/models/portable/versions/2")
    assert version["adaptation"]["parent"] == {
        "model": "portable",
        "version": 1,
        "dataset": dataset,
    }
    assert (version["instrument"], version["aliases"]) == ("second", [])


def test_report_shows_the_adaptation(admin, adaptation_result):
    outcome = admin.get("/v1/models/portable/versions/2")["adaptation"]["targets"]["SOC"]
    report = admin.request("GET", "/v1/models/portable/versions/2/report").text
    assert "Weighted refit" in report
    assert f">{format_number(outcome['before']['rmse'])}<" in report


def test_adapted_version_is_served_for_its_instrument(admin, adaptation_result):
    admin.request("PUT", "/v1/models/portable/instruments/second", json={"version": 2})
    assert_predicts_second_instrument(admin, "portable", instrument="second")


def test_imported_version_needs_a_dataset_to_propose_pairs(admin, imported_model):
    response = admin.http.get(f"/v1/models/{imported_model}/versions/1/pairs")
    assert response.json()["code"] == "dataset_required"


def test_imported_adapted_version_is_adapted_again(admin, imported_model):
    farm = simulate_second_instrument(simulated.make_soil_table(10, seed=2))
    dataset_id = simulated.upload_dataset(admin, farm.with_columns(pl.col("SOC") + 1))
    request = {"parent": {"model": imported_model, "version": 1}, "dataset": dataset_id}
    admin.wait_for_result(admin.post("/v1/adaptations", request | {"model": "portable-farm"}))
    assert_predicts_second_instrument(admin, "portable-farm", offset=1)


@pytest.mark.parametrize(
    ("change", "status", "code"),
    [
        ({"parent": {"model": "absent"}}, 404, "model_not_found"),
        ({"parent": {"model": "shared", "version": 9}}, 404, "version_not_found"),
        ({"pairs": "absent"}, 404, "dataset_not_found"),
        ({"method": "direct_standardisation"}, 422, "pairs_required"),
        ({"method": "magic"}, 422, "invalid_request"),
    ],
)
def test_invalid_request_is_rejected_at_submission(admin, model, dataset, change, status, code):
    request = {"parent": {"model": model}, "dataset": dataset, "model": "never"} | change
    response = admin.http.post("/v1/adaptations", json=request)
    assert (response.status_code, response.json()["code"]) == (status, code)


def test_documented_cli_example_matches_the_python_example(soilcal):
    def read_code_blocks(language):
        return re.findall(rf"```{language}\n(.*?)```", PAGE.read_text(), re.DOTALL)

    soilcal("calibrate library.csv --signal absorbance -t SOC --model topsoil --regress plsr")
    soilcal("models export topsoil -o topsoil.soilcal")
    simulated.make_soil_table(10, seed=2).write_csv("farm.csv")
    for line in re.findall(r"^\$ soilcal (.*)", "".join(read_code_blocks("console")), re.MULTILINE):
        result = soilcal(line)
        assert result.code == 0, result.err
        if line.startswith("pairs"):
            make_rescans(pl.read_csv("to-scan-again.csv")["sample_id"].to_list()).write_csv(
                "again.csv"
            )
    namespace = {}
    exec(read_code_blocks("python")[0], namespace)

    soilcal("models export topsoil --version 2 -o served.soilcal")
    scans = package.read("again.csv", signal="absorbance")
    server_table, local_table = (
        model.predict(scans) for model in (package.load("served.soilcal"), namespace["portable"])
    )
    assert local_table["SOC"].to_list() == pytest.approx(server_table["SOC"].to_list(), abs=1e-9)
