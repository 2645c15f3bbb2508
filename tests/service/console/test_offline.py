"""The offline setting and the ONNX download in the console."""

from playwright.sync_api import expect

from benchmarks.harness import simulated
from tests.service.console.actions import (
    assert_page_is_valid,
    download_file,
    get_field,
    press_button,
    sign_in,
    wait_for_page,
)


def test_offline_use_is_enabled_on_the_release_tab(page, admin, dataset):
    simulated.calibrate_model(admin, dataset, "console-offline")
    sign_in(page, admin, path="models/console-offline?tab=release")
    expect(page.get_by_text("spectra and laboratory values")).to_be_visible()
    get_field(page, "Keys that only predict may download released versions").check()
    press_button(page, "Save offline use")

    expect(page.get_by_role("row", name="Offline use set")).to_contain_text("no → yes")
    assert admin.get("/v1/models/console-offline")["offline"]
    assert_page_is_valid(page)


def test_predict_key_is_offered_the_file_only_after_enabling(page, admin, dataset, key_for):
    simulated.calibrate_model(admin, dataset, "console-onnx")
    route = "/v1/models/console-onnx"
    sign_in(page, admin, key_for("predict"), "models/console-onnx/1")
    wait_for_page(page, "console-onnx, version 1")
    expect(page.get_by_role("button", name="Export ONNX")).to_have_count(0)

    admin.request("PUT", f"{route}/offline", json={"enabled": True})
    page.reload()
    press_button(page, "Export ONNX")
    expect(page.get_by_role("dialog")).to_contain_text("no sample ids")
    expected = admin.request("GET", f"{route}/versions/1/export?format=onnx").content
    assert download_file(page, "Download").read_bytes() == expected
    assert page.errors == []
