import polars as pl
from playwright.sync_api import expect

from benchmarks.harness.simulated_fields import (
    compute_true_carbon,
    make_passes,
    make_veris_export,
    upload_run,
)
from tests.service.console.actions import attach_table, get_field, press_button, sign_in


def test_run_page_lists_an_excluded_core(page, admin):
    coordinates = make_passes(step=20)
    run = upload_run(admin, make_veris_export(coordinates))
    sites = pl.read_csv(admin.request("GET", f"{run}/sites?count=8&format=csv").content)
    carbon = compute_true_carbon(coordinates[sites["reading_id"].to_numpy() - 1])
    cores = pl.DataFrame({"sample_id": [*sites["sample_id"], "site-99"], "SOC": [*carbon, 2.0]})
    sign_in(page, admin, path=run.removeprefix("/v1/veris/"))

    attach_table(page, "Laboratory values", cores)
    get_field(page, "Model name").fill("left-out-core")
    press_button(page, "Calibrate")

    expect(page.get_by_role("row", name="site-99")).to_contain_text("no position", timeout=120_000)
