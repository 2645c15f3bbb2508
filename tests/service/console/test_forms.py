"""Forms show errors next to their fields, and preserve the user's input."""

from playwright.sync_api import expect

from benchmarks.harness import simulated
from tests.service.console.actions import (
    attach_table,
    get_field,
    open_section,
    press_button,
    sign_in,
)


def start_custom_recipe(page, admin, dataset):
    sign_in(page, admin, path=f"calibrate/{dataset}")
    page.get_by_label("SOC").check()
    get_field(page, "Model name").fill("formed")
    get_field(page, "Recipe").select_option("custom")


def add_step(page, method):
    get_field(page, "Add step").select_option(method)
    press_button(page, "Add step")
    step = page.locator("[data-list] > .step").last
    step.locator("details").evaluate("panel => panel.open = true")
    return step


def record_post_requests(page, route):
    requests = []

    def record_request(request):
        if request.method == "POST" and request.url.endswith(route):
            requests.append(request)

    page.on("request", record_request)
    return requests


def test_error_is_shown_at_its_step_until_corrected(page, admin, dataset):
    start_custom_recipe(page, admin, dataset)
    add_step(page, "savgol")
    step = add_step(page, "trim")
    get_field(page, "Start").fill("2000")
    get_field(page, "End").fill("500")
    press_button(page, "Calibrate")

    expect(step.get_by_role("alert")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(1)
    assert "body." not in page.locator("main").inner_text()
    get_field(page, "End").fill("2400")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_invalid_number_expands_its_panel(page, admin, dataset):
    start_custom_recipe(page, admin, dataset)
    panel = page.get_by_text("Validation, grouping and seed")
    panel.click()
    get_field(page, "Seed").fill("-1")
    panel.click()
    press_button(page, "Calibrate")

    expect(get_field(page, "Seed")).to_be_focused()
    expect(page.locator(".field", has=get_field(page, "Seed")).get_by_role("alert")).to_be_visible()


def test_min_components_above_max_error_uses_field_labels(page, admin, dataset):
    start_custom_recipe(page, admin, dataset)
    page.locator("[data-key=regress] summary").click()
    get_field(page, "Min components").fill("9")
    get_field(page, "Max components").fill("3")
    press_button(page, "Calibrate")

    expect(page.locator(".field").get_by_role("alert")).to_contain_text("“Max components”")


def test_recipe_input_is_preserved_across_navigation(page, admin, dataset):
    other_dataset_id = simulated.upload_dataset(admin, simulated.make_soil_table(seed=3))
    calibration_requests = record_post_requests(page, "/calibrations")
    start_custom_recipe(page, admin, dataset)
    add_step(page, "savgol")
    get_field(page, "Window").fill("5")
    page.keyboard.press("Enter")
    with page.expect_request(f"**/{other_dataset_id}/preview"):
        get_field(page, "Dataset").select_option(other_dataset_id)
    open_section(page, "Jobs")
    page.go_back()

    expect(get_field(page, "Window")).to_have_value("5")
    expect(get_field(page, "Dataset")).to_have_value(other_dataset_id)
    expect(page.get_by_label("SOC")).to_be_checked()
    assert calibration_requests == []
    open_section(page, "Jobs")
    open_section(page, "Calibrate")
    expect(get_field(page, "Model name")).to_have_value("")


def test_model_name_hint_identifies_an_existing_model(page, admin, dataset, model):
    sign_in(page, admin, path=f"calibrate/{dataset}")
    get_field(page, "Model name").fill(model)
    expect(page.get_by_text("The next version of this model, which predicts SOC.")).to_be_visible()


def test_grouping_can_be_disabled(page, admin, dataset):
    sign_in(page, admin, path=f"calibrate/{dataset}")
    page.get_by_label("SOC").check()
    get_field(page, "Model name").fill("ungrouped")
    page.get_by_text("Validation, grouping and seed").click()
    get_field(page, "Group by").select_option(label="Nothing: for these same sites only")
    page.route("**/v1/calibrations", lambda route: route.abort())
    with page.expect_request("**/v1/calibrations") as request_info:
        press_button(page, "Calibrate")
    assert request_info.value.post_data_json["group_by"] is False


def test_second_file_selection_is_appended(page, admin):
    sign_in(page, admin, path="datasets")
    soils = simulated.make_soil_table()
    for name, part in {"a.csv": soils[:10], "wrong.csv": soils[10:12], "b.csv": soils[20:]}.items():
        attach_table(page, "Spectra", part, name)
    press_button(page, "Remove wrong.csv")
    get_field(page, "Signal").select_option("absorbance")
    with page.expect_response("**/v1/datasets") as response_info:
        press_button(page, "Upload")
    assert response_info.value.json()["samples"] == 30


def test_double_click_creates_one_key(page, admin):
    sign_in(page, admin, path="keys")
    key_requests = record_post_requests(page, "/keys")
    get_field(page, "Client").fill("clicked")
    get_field(page, "Label").fill("bench PC")
    page.get_by_role("button", name="Make key").dblclick()
    secret = page.locator(".form-result code").inner_text()

    assert len(key_requests) == 1
    expect(page.get_by_text(f"bench PC · ends in {secret[-4:]}")).to_be_visible()


def test_failed_submit_hides_the_previous_secret(page, admin):
    sign_in(page, admin, path="keys")
    get_field(page, "Client").fill("resubmitted")
    press_button(page, "Make key")
    expect(page.get_by_role("row", name="resubmitted")).to_be_visible()
    expect(page.locator(".form-result code")).to_have_count(1)

    press_button(page, "Make key")
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.locator(".form-result code")).to_have_count(0)
