"""Laboratory workflows on a serving model: tests, later values, check soils and adaptation."""

import polars as pl
import pytest
from playwright.sync_api import expect

from benchmarks.harness import simulated
from tests.service.console.actions import (
    assert_page_is_valid,
    attach_table,
    download_file,
    get_field,
    open_section,
    open_tab,
    press_button,
    release_version,
    sign_in,
    wait_for_page,
)
from tests.support.batch_requests import submit_batch, wait_for_batch


def make_soils(prefix, count=40):
    return simulated.make_soil_table(count, seed=8).with_columns(
        sample_id=prefix + pl.col("sample_id")
    )


@pytest.fixture
def predict(admin):
    def predict_batch(model, table, **options):
        wait_for_batch(
            admin, submit_batch(admin, model, simulated.make_json_samples(table) | options)
        )

    return predict_batch


def test_passed_test_unblocks_a_release(page, admin, dataset):
    admin.request("PUT", "/v1/models/weekly/policy", json={"require_test": True})
    simulated.calibrate_model(admin, dataset, "weekly")
    test_dataset_id = simulated.upload_dataset(admin, make_soils("ring"), units='{"SOC": "%"}')
    sign_in(page, admin, path="models/weekly")

    press_button(page, "Promote")
    page.get_by_role("link", name="Go to the tests").click()
    get_field(page, "Dataset").select_option(test_dataset_id)
    get_field(page, "Reason").fill("Before release.")
    press_button(page, "Run the test")
    wait_for_page(page, "Test of weekly, version 1 Passed")
    assert_page_is_valid(page)
    page.get_by_role("link", name="Back to weekly").click()
    open_tab(page, "Versions")
    release_version(page, "Promote", "It passed.")
    open_tab(page, "Release")
    expect(page.get_by_role("row", name="Version tested")).to_contain_text("Before release.")

    open_tab(page, "Versions")
    page.get_by_role("link", name="Calibrate another version").click()
    expect(get_field(page, "Model name")).to_have_value("weekly")
    expect(page.get_by_label("SOC")).to_be_checked()
    assert page.errors == []


def test_lab_value_workflow_from_import_to_extended_dataset(page, admin, dataset, predict):
    for _ in range(2):
        simulated.calibrate_model(admin, dataset, "later")
    table = make_soils("later")
    for day in ("Monday", "Tuesday"):
        predict("later", table, name=day)
    values = table.select("sample_id", "SOC")
    sign_in(page, admin, path="models/later?tab=laboratory")
    assert len(pl.read_csv(download_file(page, "Download the list"))) == 10

    attach_table(page, "Laboratory values", values)
    press_button(page, "Add values")
    batch = get_field(page, "Batch").first
    expect(page.get_by_role("alert")).to_contain_text("“Batch”")
    expect(page.get_by_role("alert")).to_contain_text("“Monday, local, ")
    batch.select_option(index=1)
    press_button(page, "Add values")
    expect(page.get_by_text("40 new values")).to_be_visible()

    attach_table(page, "Laboratory values", values.head(1).with_columns(SOC=2.5))
    press_button(page, "Add values")
    expect(page.get_by_role("alert")).to_contain_text("“Correct values that were added before”")
    expect(page.get_by_text("40 new values")).to_have_count(0)
    get_field(page, "Correct values that were added before").check()
    get_field(page, "Reason").first.fill("Mistyped.")
    press_button(page, "Add values")
    expect(page.get_by_text("1 corrected")).to_be_visible()
    assert_page_is_valid(page)
    open_tab(page, "Release")
    expect(page.get_by_role("row", name="→ 2.5")).to_contain_text("Mistyped.")

    open_tab(page, "Challengers")
    press_button(page, "Replay")
    wait_for_page(page, "later: version 2 against 1")
    assert_page_is_valid(page)
    page.get_by_role("link", name="Back to later").click()
    open_tab(page, "Laboratory")
    get_field(page, "Name").fill("grown")
    press_button(page, "Add the samples")
    wait_for_page(page, "grown")
    expect(page.locator(".tiles > div").first).to_have_text("Samples80")


def test_home_page_links_a_control_signal_to_its_chart(page, admin, model, predict):
    sign_in(page, admin, path="check-soils")
    get_field(page, "Sample id").fill("QC/1")
    press_button(page, "Add")
    expect(page.get_by_role("link", name="QC/1")).to_be_visible()
    scan = make_soils("", 1).with_columns(sample_id=pl.lit("QC/1"))
    for shift in (0, 0.001, -0.001, 0.002, -0.002, 0.2):
        predict(model, scan.with_columns(pl.selectors.float() + shift), instrument="aging")

    page.get_by_role("link", name="soilcal").click()
    signal = page.get_by_role("alert").get_by_role("listitem").filter(has_text="QC/1 on aging")
    signal.get_by_role("link", name="Batch of").click()
    wait_for_page(page, "Predictions")
    signal.get_by_role("link", name="Charts").first.click()
    expect(page.locator(".points.orange circle").first).to_be_visible()
    assert_page_is_valid(page)
    press_button(page, "Set new limits")
    press_button(page, "Restart")
    expect(page.locator("figure")).to_have_count(0)
    press_button(page, "Delete")
    press_button(page, "Delete for good")
    open_section(page, "Check soils")
    expect(page.get_by_text("QC/1")).to_have_count(0)


def test_adapted_version_is_released_for_its_instrument(page, admin, dataset):
    simulated.calibrate_model(admin, dataset, "offered")
    shifted = (
        simulated.make_soil_table()
        .head(15)
        .drop("SOC", "clay")
        .with_columns(pl.selectors.float() * 1.1)
    )
    scans = simulated.upload_dataset(admin, shifted, instrument="probe")
    request = {"parent": {"model": "offered"}, "dataset": scans, "pairs": dataset}
    job = admin.post("/v1/adaptations", request | {"model": "offered"})
    sign_in(page, admin, path=f"jobs/{job['id']}")

    press_button(page, "Release for probe")
    expect(page.get_by_role("dialog")).not_to_contain_text("It was made for")
    press_button(page, "Close")
    release_version(page, "Release for probe", "Adapted.")

    expect(page.get_by_text("It answers scans from probe.")).to_be_visible()
    model = admin.get("/v1/models/offered")
    assert (model["aliases"], model["instruments"]) == ({"champion": 1}, {"probe": 2})
