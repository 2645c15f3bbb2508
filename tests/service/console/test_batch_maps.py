from playwright.sync_api import expect

from benchmarks.harness import simulated
from tests.service.console.actions import (
    assert_page_is_valid,
    get_field,
    press_button,
    sign_in,
    wait_for_page,
)
from tests.support.daily_batches import EAST, WEST, upload_rows


def test_several_batches_are_mapped_with_all_their_readings(page, admin, dataset):
    model = simulated.calibrate_model(admin, dataset, "console-days")["model"]
    upload_rows(admin, model, WEST, name="<b>Monday")
    sign_in(page, admin, path=f"batches/{upload_rows(admin, model, EAST, name='Tuesday')}")
    page.locator("summary", has_text="Maps and zones").click()
    page.locator("summary", has_text="Add other batches").click()
    get_field(page, "<b>Monday").check()
    assert_page_is_valid(page)

    press_button(page, "Make map")

    wait_for_page(page, "Map of <b>Monday and 1 more")
    with page.expect_response("**/readings") as readings:
        get_field(page, "Readings").check()
    assert len(readings.value.json()["features"]) == 30
    expect(page.get_by_role("img", name="Map of SOC")).to_be_visible()
    assert_page_is_valid(page)
    assert page.errors == []
