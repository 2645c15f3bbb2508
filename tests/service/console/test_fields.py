import json

import polars as pl
from playwright.sync_api import expect

from benchmarks.harness import simulated
from benchmarks.harness.simulated_fields import (
    compute_true_carbon,
    make_passes,
    make_veris_export,
    upload_run,
)
from tests.service.console.actions import (
    assert_page_is_valid,
    attach_table,
    download_file,
    get_field,
    press_button,
    sign_in,
    wait_for_page,
)

NAME = "<img src=x onerror=alert(1)>.txt"
HAS_COLOR_SCRIPT = """(canvas, color) => canvas.getContext("2d")
    .getImageData(0, 0, canvas.width, canvas.height).data
    .some((_, i, data) => i % 4 === 0 && color.every((value, n) => data[i + n] === value))"""
LOWEST_COLOR, HIGHEST_COLOR, REJECTED_COLOR = [68, 1, 84], [253, 231, 37], [213, 94, 0]


def find_map_colors(page, name):
    canvas = page.get_by_role("img", name=f"Map of {name}", exact=True)
    canvas.screenshot()  # Waits for it to be painted.
    return [
        color
        for color in (LOWEST_COLOR, HIGHEST_COLOR, REJECTED_COLOR)
        if canvas.evaluate(HAS_COLOR_SCRIPT, color)
    ]


def assert_map_navigation_works(page, canvas):
    steps = [
        lambda: press_button(page, "Zoom in"),
        lambda: canvas.press("ArrowLeft"),
        canvas.dblclick,
        lambda: press_button(page, "Show the whole field"),
    ]
    snapshots = [canvas.evaluate("canvas => canvas.toDataURL()")]
    for step in steps:
        step()
        snapshots.append(canvas.evaluate("canvas => canvas.toDataURL()"))
    assert [snapshots.index(snapshot) for snapshot in snapshots] == [0, 1, 2, 3, 0]


def test_field_workflow_from_run_to_report(page, admin):
    sign_in(page, admin, path="runs")
    file = {"name": NAME, "mimeType": "text/plain", "buffer": make_veris_export(make_passes())}
    get_field(page, "Run").first.set_input_files(file)
    press_button(page, "Upload")
    wait_for_page(page, NAME)
    press_button(page, "Propose sites")
    sites = pl.read_csv(download_file(page, "Sites as CSV"))
    carbon = compute_true_carbon(make_passes()[sites["reading_id"].to_numpy() - 1])
    attach_table(
        page, "Laboratory values", pl.DataFrame({"Marked": sites["sample_id"], "SOC (%)": carbon})
    )
    get_field(page, "Model name").fill("console-field")
    press_button(page, "Calibrate")
    expect(page.get_by_text("What the cores showed")).to_be_visible()
    assert_page_is_valid(page)

    page.locator("summary", has_text="cell size").click()
    get_field(page, "Cell size (m)").fill("0.01")
    press_button(page, "Make map")
    expect(page.get_by_text("too large a raster")).to_be_visible()
    get_field(page, "Cell size (m)").fill("")
    press_button(page, "Make map")
    wait_for_page(page, f"Map of {NAME}")
    assert find_map_colors(page, "SOC (%)") == [LOWEST_COLOR, HIGHEST_COLOR]
    expect(page.get_by_role("list", name="Classes")).to_contain_text(" or more")
    assert_map_navigation_works(page, page.get_by_role("img", name="Map of SOC"))
    press_button(page, "Show zone 3")
    expect(page.locator("canvas.zoomed")).to_be_visible()
    assert download_file(page, "Download GeoTIFF").read_bytes().startswith(b"II*")
    assert_page_is_valid(page)

    for zone, rate in enumerate(("120", "90.5", "0"), 1):
        get_field(page, f"Rate of zone {zone}").fill(rate)
    zones = json.loads(download_file(page, "Zones as GeoJSON").read_text())["features"]
    assert [zone["properties"]["rate"] for zone in zones] == [120, 90.5, 0]
    press_button(page, "Field report")
    expect(page.get_by_role("cell", name="90.5", exact=True)).to_be_visible()
    assert_page_is_valid(page)
    assert [error for error in page.errors if "422" not in error] == []
    assert all(url.startswith((str(admin.http.base_url), "blob:")) for url in page.urls)


def test_download_matches_the_displayed_prediction(page, admin, model):
    carbon = compute_true_carbon(make_passes())
    carbon[100] = 40
    run = upload_run(
        admin, make_veris_export(make_passes(), carbon=carbon), model=model, coverage=0.5
    )
    sign_in(page, admin, path=run.removeprefix("/v1/veris/"))
    expect(page.get_by_role("list", name="Marks")).to_contain_text("Rejected: 1 (")
    assert find_map_colors(page, "SOC (%)") == [LOWEST_COLOR, HIGHEST_COLOR, REJECTED_COLOR]
    original_csv = download_file(page, "Download CSV").read_bytes()

    admin.wait_for_result(admin.post(f"{run}/predictions", {"model": model}))

    assert download_file(page, "Download CSV").read_bytes() == original_csv
    page.reload()
    assert download_file(page, "Download CSV").read_bytes() != original_csv
    prediction_select = get_field(page, "Prediction").element_handle()
    prediction_select.select_option(index=1)
    prediction_select.wait_for_element_state("hidden")
    assert download_file(page, "Download CSV").read_bytes() == original_csv
    assert page.errors == []


def test_run_without_numeric_columns_is_mapped_by_position(page, admin):
    longitudes = pl.Series("longitude", [9 + row / 10_000 for row in range(40)])
    table = simulated.make_soil_table().drop("SOC", "clay").with_columns(longitudes, latitude=48.0)
    job = admin.request("POST", "/v1/veris/runs", **simulated.make_csv_form(table)).json()

    sign_in(page, admin, path=f"runs/{admin.wait_for_result(job)['run']}")

    expect(page.get_by_role("img", name="Map of Position only")).to_be_visible()
    assert page.errors == []
