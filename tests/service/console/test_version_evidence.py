"""Inconclusive and voided tests, promotion by instrument, and exports in the browser."""

from playwright.sync_api import expect

from benchmarks.harness import simulated
from tests.service.api.evaluations.test_verdicts import (
    MOSTLY_REJECTED_TABLE,
    adapt_with_pairs,
    run_test,
)
from tests.service.console.actions import (
    assert_page_is_valid,
    download_file,
    get_field,
    press_button,
    release_version,
    sign_in,
)


def test_inconclusive_test_is_voided(page, admin, dataset):
    simulated.calibrate_model(admin, dataset, "console-void")
    test = run_test(admin, "console-void", MOSTLY_REJECTED_TABLE)
    sign_in(page, admin, path=f"tests/{test['id']}")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Inconclusive")

    press_button(page, "Void")
    page.get_by_role("dialog").get_by_label("Reason").fill("<i>Wrong file")
    press_button(page, "Void the test")

    expect(page.get_by_role("heading", level=1)).to_contain_text("Voided")
    expect(page.get_by_text("<i>Wrong file")).to_be_visible()
    assert_page_is_valid(page)


def test_promotion_asks_for_the_instrument(page, admin, dataset):
    simulated.calibrate_model(admin, dataset, "console-second")
    adapt_with_pairs(admin, "console-second", dataset)
    sign_in(page, admin, path="models/console-second/2")

    press_button(page, "Promote")
    get_field(page, "Instrument").fill("portable")
    release_version(page, "Continue", "Adapted")

    expect(page.get_by_text("It answers scans from portable.")).to_be_visible()
    assert admin.get("/v1/models/console-second")["aliases"] == {"champion": 1}


def test_promotion_for_all_instruments_is_confirmed(page, admin, dataset):
    simulated.calibrate_model(admin, dataset, "console-all")
    adapt_with_pairs(admin, "console-all", dataset)
    sign_in(page, admin, path="models/console-all/2")

    press_button(page, "Promote")
    release_version(page, "It is for all instruments", "The bench unit was sold")

    expect(page.get_by_text("It answers predictions.")).to_be_visible()


def test_export_has_ids_only_on_request(page, admin, model):
    sign_in(page, admin, path=f"models/{model}/1")
    assert b"S007" not in download_file(page, "Export model").read_bytes()
    assert b"S007" in download_file(page, "Export with samples").read_bytes()
