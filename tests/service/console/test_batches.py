"""A batch's map, check soils' clients, addenda, and concurrent edits of reporting rules."""

import polars as pl
from playwright.sync_api import expect

from benchmarks.harness import simulated
from benchmarks.harness.simulated_fields import create_map, make_passes, offsets_to_degrees
from tests.service.console.actions import assert_page_is_valid, get_field, press_button, sign_in
from tests.support.batch_requests import submit_batch, wait_for_batch
from tests.support.quality_requests import offset_absorbance, store_batch


def test_batch_map_draws_its_readings(page, admin, model):
    body = simulated.make_json_samples(simulated.make_soil_table(30))
    for sample, point in zip(
        body["samples"], offsets_to_degrees(make_passes(250, 200, 50, 50)), strict=True
    ):
        sample |= {"longitude": point[0], "latitude": point[1]}
    map_path = create_map(admin, wait_for_batch(admin, submit_batch(admin, model, body)))
    sign_in(page, admin, path=map_path.removeprefix("/v1/"))
    canvas = page.get_by_role("img", name="Map of SOC")
    canvas.screenshot()
    without_readings = canvas.evaluate("canvas => canvas.toDataURL()")

    get_field(page, "Readings").check()

    page.wait_for_function(
        "before => (document.querySelector('canvas')?.toDataURL() ?? before) !== before",
        arg=without_readings,
    )
    assert_page_is_valid(page)
    assert page.errors == []


def test_stale_reporting_rules_are_not_saved(page, admin, dataset):
    simulated.calibrate_model(admin, dataset, "contested")
    path = "/v1/models/contested/reporting"
    sign_in(page, admin, path="models/contested?tab=reporting")
    for decimals in ("1", "2"):
        get_field(page, "Decimals").fill(decimals)
        with page.expect_response(lambda response: response.request.method == "PUT"):
            press_button(page, "Save the rules")
        expect(page.get_by_text("Saved.")).to_be_visible()
    colleagues_rules = admin.request("PUT", path, json={"SOC": {"lowest": 1}}).json()

    press_button(page, "Save the rules")

    expect(page.get_by_role("alert")).to_contain_text("changed after you read them")
    assert admin.get(path) == colleagues_rules


def test_signal_from_another_client_shows_on_surrounding_batches(page, admin, model, key_for):
    colleague = key_for("predict", "night-shift")
    sign_in(page, admin, path="check-soils")
    get_field(page, "Sample id").fill("QC-shared")
    get_field(page, "Clients").fill("local, night-shift")
    press_button(page, "Add")
    expect(page.get_by_role("row", name="QC-shared")).to_contain_text("local, night-shift")
    sample = simulated.make_soil_table()[20]
    soil = sample.with_columns(sample_id=pl.lit("QC-shared"))
    for _ in range(5):
        previous_batch_id = store_batch(admin, model, soil, instrument="shared")
    store_batch(admin, model, offset_absorbance(soil, 0.01), colleague, instrument="shared")
    next_batch_id = store_batch(admin, model, sample, instrument="shared")
    admin.request("DELETE", "/v1/check-soils/QC-shared")

    page.goto(f"{admin.http.base_url}#/batches/{previous_batch_id}")
    expect(page.get_by_text("Out of control: QC-shared on shared")).to_be_visible()
    page.goto(f"{admin.http.base_url}#/batches/{next_batch_id}")
    expect(page.get_by_role("alert")).to_contain_text("signal stood when this batch ended")
    page.get_by_role("link", name="Charts").first.click()
    press_button(page, "Clear the signal")
    press_button(page, "Restart")
    expect(page.get_by_role("button", name="Clear the signal")).to_have_count(0)
    expect(page.get_by_role("row", name="night-shift").first).to_be_visible()
    assert_page_is_valid(page)
