import polars as pl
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
    sign_in,
    submit_spectra,
)
from tests.support.batch_requests import submit_batch, wait_for_batch


def test_batch_workflow_from_reporting_rules_to_report(page, admin, dataset):
    simulated.calibrate_model(admin, dataset, "issuing", targets=["SOC", "clay"])
    sign_in(page, admin, path="models/issuing")
    open_tab(page, "Reporting")
    carbon = page.get_by_role("group", name="SOC (%)")
    get_field(carbon, "Lowest reported").fill("2")
    get_field(carbon, "Highest reported").fill("1")
    press_button(page, "Save the rules")
    expect(carbon.get_by_role("alert")).to_contain_text("must be below highest")
    get_field(carbon, "Highest reported").fill("")
    press_button(page, "Save the rules")
    expect(page.get_by_text("Saved.")).to_be_visible()

    names = ["<i>a</i>_1", "b,c_1", "twice_1", "twice_2"] + [f"n{n}_1" for n in range(60)]
    table = simulated.make_soil_table()[[20, 22, 20, 22] + [22] * 60].drop(
        "SOC", "clay", "sample_id"
    )
    open_section(page, "Predict")
    get_field(page, "Model").select_option("issuing")
    get_field(page, "Instrument").fill("bench")
    page.get_by_text("More options").click()
    get_field(page, "Column of ids").fill("bag")
    get_field(page, "Id pattern").fill(r"(.*)_\d")
    submit_spectra(page, "Spectra", table.insert_column(0, pl.Series("bag", names)), "Predict")
    expect(page.get_by_text("1–50 of 63")).to_be_visible()
    expect(page.get_by_role("row").nth(1)).to_contain_text("<2")
    page.get_by_text("The SENAITE file holds back 3 of 63 samples").click()
    expect(page.get_by_text("cannot read an id that holds a comma")).to_be_visible()
    assert "twice" not in download_file(page, "SENAITE").read_text()
    get_field(page, "Include values that call for caution").check()
    assert "twice" in download_file(page, "SENAITE").read_text()
    assert_page_is_valid(page)

    get_field(page, "Find a sample").fill("TWI")
    cell = page.locator("td.sample").first
    expect(cell).to_contain_text("twice Caution")
    assert cell.locator("div.note").count() and cell.bounding_box()["width"] < 390

    page.get_by_role("link", name="Report", exact=True).click()
    expect(page.get_by_role("heading", name="Held back")).to_be_visible()
    assert_page_is_valid(page)
    open_section(page, "Predict")
    get_field(page, "Find a sample").fill("n59")
    page.get_by_role("row", name="n59").get_by_role("link").click()
    expect(page.locator("td.sample")).to_have_text(["n59 OK"])
    assert_page_is_valid(page)
    page.go_back()
    expect(get_field(page, "Find a sample")).to_have_value("n59")
    expect(get_field(page, "Model")).to_have_value("issuing")


def test_status_reason_of_grouped_replicates_names_its_property(page, admin, dataset):
    simulated.calibrate_model(admin, dataset, "reasoning", targets=["SOC", "clay"])
    soils = simulated.make_soil_table().sort("SOC").drop("SOC", "clay")
    lowest_soc, highest_soc = soils[0].drop("sample_id"), soils[-1].drop("sample_id")
    extrapolated = (highest_soc + (highest_soc - lowest_soc) / 8).select(pl.col("^1[0-5]..$"))
    soils = pl.concat([soils[-1].with_columns(extrapolated).select(soils.columns), soils[18:21]])
    scans = pl.concat(soils.with_columns(pl.col("sample_id") + f"_0000{n}.asd") for n in (1, 2))
    sign_in(page, admin, path="predict/reasoning")

    attach_table(page, "Spectra", scans, "day one.csv")
    press_button(page, "Predict")
    expect(page.get_by_role("alert")).to_contain_text("day one.csv: ")
    expect(page.get_by_role("alert")).to_contain_text("“Reflectance (%)”")
    press_button(page, "Group them so")
    get_field(page, "Signal").select_option("absorbance")
    press_button(page, "Predict")

    expect(page.locator("td.sample")).to_have_count(4)
    assert_page_is_valid(page)
    expect(page.locator("td.sample").first).to_contain_text("SOC: The calibrated range is")


def test_batch_list_is_paginated(page, admin, model, key_for):
    body, headers = (
        simulated.make_json_samples(simulated.make_soil_table(1)),
        key_for("predict", "paged"),
    )
    for number in range(51):
        wait_for_batch(
            admin, submit_batch(admin, model, body | {"name": f"order {number}"}, headers=headers)
        )
    sign_in(page, admin, headers, path="predict")
    press_button(page, "Next")
    expect(page.get_by_role("link", name="order 0")).to_be_visible()
    get_field(page, "Find a batch").fill("order 37")
    expect(page.locator("tbody a")).to_have_text(["order 37"])
    open_section(page, "Jobs")
    expect(page.get_by_role("link", name="Batch · order 50")).to_be_visible()
