import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from benchmarks.harness import simulated
from models_store.settings import Settings
from service.api.calibrations.schemas import CalibrationRequest
from service.server import run_embedded_service
from soilcal.recipes.presets import PRESETS
from tests.service.console.actions import (
    assert_page_is_valid,
    attach_table,
    download_file,
    get_field,
    open_section,
    press_button,
    release_version,
    sign_in,
    submit_spectra,
    wait_for_page,
)

HTML = "<img src=x onerror=alert(1)>"
PROPERTY = "<i>SOC"


@pytest.fixture
def empty_service(tmp_path):
    with run_embedded_service(Settings(home=tmp_path), workers=1) as client:
        yield client


def make_soils(seed=0):
    table = simulated.make_soil_table(seed=seed).rename({"SOC": PROPERTY})
    return table.with_columns(sample_id=HTML + pl.col("sample_id"))


def calibrate_with_custom_recipe(page):
    open_section(page, "Calibrate")
    page.get_by_label(PROPERTY).check()
    get_field(page, "Recipe").select_option("custom")
    get_field(page, "Add step").select_option("savgol")
    press_button(page, "Add step")
    page.get_by_text("Parameters").first.click()
    get_field(page, "Window").fill("5")
    get_field(page, "Model name").fill("soil")
    assert_page_is_valid(page)
    press_button(page, "Calibrate")


def test_workflow_from_upload_to_monitoring(page, empty_service):
    key = sign_in(page, empty_service)
    wait_for_page(page, "Welcome to soilcal")
    page.get_by_role("link", name="Upload a dataset").click()
    get_field(page, "Units").fill(f"{PROPERTY}=%")
    submit_spectra(page, "Spectra", make_soils(), "Upload", f"{HTML}.csv")
    wait_for_page(page, f"{HTML}.csv")
    expect(page.locator("path.faint")).to_have_count(40)
    assert_page_is_valid(page)

    for version in (1, 2):
        calibrate_with_custom_recipe(page)
        wait_for_page(page, f"soil, version {version}")
    assert empty_service.get("/v1/models/soil/versions/2")["recipe"]["preprocess"][0]["window"] == 5
    expect(page.get_by_text(f"Observed {PROPERTY} (%)")).to_be_visible()
    assert_page_is_valid(page)
    report = download_file(page, "Save report").read_text()
    assert report == empty_service.request("GET", "/v1/models/soil/versions/2/report").text
    release_version(page, "Promote", "Smoother spectra.")
    expect(page.get_by_text("It answers predictions.")).to_be_visible()

    new_soils = make_soils(seed=1)
    open_section(page, "Predict")
    submit_spectra(page, "Spectra", new_soils.drop(PROPERTY, "clay"), "Predict", "new.csv")
    expect(page.get_by_role("cell", name=f"{HTML}S000")).to_be_visible()
    expect(page.get_by_role("link", name="soil, version 2")).to_be_visible()
    assert_page_is_valid(page)
    results = pl.read_csv(download_file(page, "Download CSV"))
    assert results["sample_id"].to_list() == new_soils["sample_id"].to_list()
    np.testing.assert_allclose(results[PROPERTY], new_soils[PROPERTY], atol=0.2)

    page.get_by_role("link", name="Add laboratory values").click()
    attach_table(page, "Laboratory values", new_soils.select("sample_id", pl.col(PROPERTY) + 1))
    press_button(page, "Add values")
    page.get_by_role("link", name="See how the model agrees").click()
    expect(page.get_by_role("row", name="Bias")).to_contain_text("Failed")
    expect(page.locator(".points.orange circle")).to_have_count(40)
    assert_page_is_valid(page)

    assert page.errors == []
    assert all(url.startswith(str(empty_service.http.base_url)) for url in page.urls)
    assert not any(key in url for url in page.urls)


def test_row_of_a_sorted_leaderboard_is_registered(page, admin, dataset):
    sign_in(page, admin, path=f"compare/{dataset}")
    page.get_by_label("SOC").check()
    get_field(page, "pcr").check()
    press_button(page, "Compare")
    expect(page.locator(".heatmap td.chosen")).to_be_visible()
    for first_method in ("pcr", "plsr"):
        press_button(page, "Recipe")
        expect(page.locator("tbody tr").first).to_contain_text(f"all bands + {first_method}")
    assert_page_is_valid(page)
    press_button(page, "Register")
    get_field(page, "Model name").fill("from-leaderboard")
    page.keyboard.press("Enter")
    wait_for_page(page, "from-leaderboard, version 1")
    assert (
        admin.get("/v1/models/from-leaderboard/versions/1")["recipe"]["regress"]["method"] == "plsr"
    )
    assert page.errors == []


def test_editing_a_preset_starts_from_its_exact_recipe(page, admin, dataset):
    sign_in(page, admin, path=f"calibrate/{dataset}")
    page.get_by_label("SOC").check()
    get_field(page, "Model name").fill("edited")
    page.route("**/v1/calibrations", lambda route: route.abort())
    for name in PRESETS:
        get_field(page, "Recipe").select_option(name)
        press_button(page, "Edit its stages")
        with page.expect_request("**/v1/calibrations") as request_info:
            press_button(page, "Calibrate")
        expect(page.get_by_text("The service does not answer")).to_be_visible()
        request = CalibrationRequest(**request_info.value.post_data_json)
        assert request.recipe == PRESETS[name].recipe
        assert request.validation == PRESETS[name].validation


def test_job_is_cancelled(page, tmp_path):
    with run_embedded_service(Settings(home=tmp_path), workers=0) as client:
        dataset = simulated.upload_dataset(client, simulated.make_soil_table())
        job = client.post(
            "/v1/calibrations", simulated.make_calibration_request(dataset, "waiting")
        )
        sign_in(page, client, path=f"jobs/{job['id']}")
        expect(page.get_by_role("status")).to_have_text("Queued")
        press_button(page, "Cancel")
        expect(page.get_by_role("status")).to_have_text("Cancelled")


def test_unknown_key_is_reported_at_sign_in(page, admin):
    sign_in(page, admin, {"Authorization": "wrong"}, path="datasets")
    expect(page.get_by_role("alert")).to_contain_text("unknown")


def test_api_error_uses_field_labels_without_clearing_the_form(page, admin):
    sign_in(page, admin, path="datasets")
    attach_table(page, "Spectra", simulated.make_soil_table(), "unstated.csv")
    press_button(page, "Upload")
    expect(page.get_by_role("alert")).to_contain_text("Set “Signal”")
    get_field(page, "Signal").select_option("absorbance")
    press_button(page, "Upload")
    wait_for_page(page, "unstated.csv")


def test_predict_key_sees_only_permitted_actions(page, admin, key_for, model):
    sign_in(page, admin, key_for("predict"), path=f"models/{model}")
    page.get_by_role("link", name="Version 1").click()
    wait_for_page(page, f"{model}, version 1")
    assert page.locator("nav a").all_inner_texts() == ["Models", "Predict", "Fields", "Jobs"]
    assert page.get_by_role("button").all_inner_texts() == ["Sign out"]
    assert page.errors == []


def test_sign_out_clears_the_stored_key(page, admin):
    sign_in(page, admin, path="models")
    wait_for_page(page, "Models")
    press_button(page, "Sign out")
    wait_for_page(page, "Sign in")
    assert page.evaluate("sessionStorage.length") == 0
    assert page.errors == []
