import polars as pl
from playwright.sync_api import expect

from benchmarks.harness import simulated
from tests.service.console.actions import (
    assert_page_is_valid,
    attach_table,
    download_file,
    get_field,
    open_section,
    press_button,
    sign_in,
    submit_spectra,
    wait_for_page,
)


def test_dataset_workflow_from_upload_to_merge(page, admin):
    soils = simulated.make_soil_table(6).drop("SOC", "clay")
    scans = pl.concat(soils.with_columns(pl.col("sample_id") + f"_0000{n}.asd") for n in (1, 2))
    values = {f"p{n}": [1, 2, 3 + n] for n in range(25)}
    sign_in(page, admin, path="datasets")

    attach_table(page, "Spectra", scans[:6], "day.csv")
    attach_table(page, "Spectra", scans[6:], "again.csv")
    expect(page.get_by_text("S000_00001, S000_00002")).to_be_visible()
    press_button(page, "Group them so")
    expect(page.get_by_text("12 scans of 6 samples")).to_be_visible()
    get_field(page, "Signal").select_option("absorbance")
    press_button(page, "Upload")
    wait_for_page(page, "day.csv")
    get_field(page, "How many").fill("2")
    assert len(pl.read_csv(download_file(page, "Propose samples"))) == 2

    attach_table(page, "Laboratory values", pl.DataFrame({"id": ["S000", "S001", "S002"]} | values))
    press_button(page, "Add values")
    wait_for_page(page, "day.csv (2)")
    press_button(page, "Chart all 25 properties")
    expect(page.locator(".small-charts > *")).to_have_count(25)
    get_field(page, "Find a sample").fill("s001")
    expect(page.get_by_role("button", name="Change S000")).to_have_count(0)
    press_button(page, "Change S001")
    page.get_by_role("dialog").get_by_label("p0", exact=True).fill("2.5")
    press_button(page, "Note the change")
    press_button(page, "Add a condition")
    get_field(page, "Condition").select_option("min")
    get_field(page, "Value").fill("2.2")
    get_field(page, "Reason").first.fill("<i>Typo</i>")
    press_button(page, "Make a new dataset")
    wait_for_page(page, "day.csv (3)")
    lineage_text = (
        "kept the 2 where p0 is at least 2.2; corrected p0 of S001 from 2 to 2.5. Reason: <i>"
    )
    expect(page.get_by_text(lineage_text)).to_be_visible()

    open_section(page, "Datasets")
    page.get_by_text("Merge datasets").click()
    for name in ("day.csv (6 samples", "day.csv (3)"):
        page.get_by_label(name).check()
    get_field(page, "Name").last.fill("together")
    press_button(page, "Merge")
    wait_for_page(page, "together")
    expect(page.get_by_role("link", name="day.csv (3)")).to_be_visible()
    assert_page_is_valid(page)
    assert page.errors == []


def test_finished_upload_does_not_redirect_after_navigation(page, admin):
    sign_in(page, admin, path="datasets")
    wait_for_page(page, "Datasets")
    pending_routes = []
    page.route("**/v1/datasets", lambda route: pending_routes.append(route))
    with page.expect_request("**/v1/datasets"):
        submit_spectra(page, "Spectra", simulated.make_soil_table(3), "Upload")
    open_section(page, "Keys")
    with page.expect_request_finished(lambda request: request.method == "POST"):
        pending_routes[0].continue_()
    page.wait_for_timeout(300)
    assert page.url.endswith("#/keys")
