import polars as pl
from playwright.sync_api import expect

from benchmarks.harness import simulated
from tests.service.console.actions import (
    assert_page_is_valid,
    download_file,
    get_field,
    open_tab,
    press_button,
    sign_in,
    wait_for_page,
)


def test_adaptation_workflow(page, admin, dataset):
    simulated.calibrate_model(admin, dataset, "bench")
    sign_in(page, admin, path="models/bench")
    open_tab(page, "Adapt")
    ids = pl.read_csv(download_file(page, "Download the list"))["sample_id"].to_list()
    rescanned = (
        simulated.make_soil_table().filter(pl.col("sample_id").is_in(ids)).drop("SOC", "clay")
    )
    scans = simulated.upload_dataset(admin, rescanned.with_columns(pl.col("^[0-9]+$") + 0.05))
    page.reload()
    get_field(page, "New scans").select_option(scans)
    get_field(page, "Model name").fill("console-portable")
    get_field(page, "Earlier scans").select_option("none")
    assert_page_is_valid(page)
    press_button(page, "Adapt")
    expect(page.get_by_role("alert")).to_contain_text("give “Earlier scans”")
    get_field(page, "Earlier scans").select_option("own")
    press_button(page, "Adapt")
    wait_for_page(page, "console-portable, version 1")
    expect(page.get_by_role("columnheader", name="RMSE before")).to_be_visible()
    adaptation = admin.get("/v1/models/console-portable/versions/1")["adaptation"]
    assert (adaptation["parent"]["model"], adaptation["pairs"]) == ("bench", 10)
