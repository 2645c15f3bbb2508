"""Releases, deletion, keys and jobs in the console."""

from playwright.sync_api import expect

from benchmarks.harness import simulated
from models_store.settings import Settings
from service.server import run_embedded_service
from tests.service.console.actions import (
    assert_page_is_valid,
    get_field,
    open_section,
    open_tab,
    press_button,
    release_version,
    sign_in,
    wait_for_page,
)

HTML = "<img src=x onerror=alert(1)>"


def make_smoothing_recipe(window):
    return {"preprocess": [{"method": "savgol", "window": window}], **simulated.PLSR}


def test_release_workflow_under_a_second_person_policy(page, admin, key_for, dataset):
    sign_in(page, admin, path="models")
    page.get_by_text("Start a model under a policy").click()
    get_field(page, "Model name").last.fill("guarded")
    get_field(page, "A second person’s approval").check()
    press_button(page, "Start model")
    wait_for_page(page, "guarded")
    job = admin.request(
        "POST",
        "/v1/calibrations",
        json=simulated.make_calibration_request(dataset, "guarded", targets=["SOC", "clay"]),
        headers=key_for("calibrate", "maker"),
    )
    admin.wait_for_result(job.json())
    simulated.calibrate_model(admin, dataset, "guarded")
    page.reload()

    press_button(page, "Promote")
    expect(page.get_by_role("alert")).to_contain_text("A client other than 'local'")
    press_button(page, "Close")
    page.get_by_role("link", name="Version 1").click()
    wait_for_page(page, "guarded, version 1")
    release_version(page, "Promote", HTML)
    page.get_by_role("link", name="All versions").click()
    wait_for_page(page, "guarded")
    press_button(page, "Promote")
    expect(page.get_by_role("dialog")).to_contain_text("clay is no longer predicted.")
    press_button(page, "Close")

    open_tab(page, "Release")
    page.get_by_text("Give an instrument its own version").click()
    get_field(page, "Instrument").fill("bench 2/b")
    get_field(page, "Version").select_option("1")
    release_version(page, "Assign", "As good there.")
    expect(page.get_by_role("cell", name="Scans from bench 2/b")).to_be_visible()
    assert_page_is_valid(page)

    press_button(page, "Delete")
    page.get_by_role("dialog").get_by_label("Reason").fill("A trial.")
    press_button(page, "Delete for good")
    wait_for_page(page, "Models")
    open_section(page, "Audit log")
    get_field(page, "Model").fill("guarded")
    expect(page.get_by_role("row", name="Model deleted guarded")).to_contain_text("A trial.")
    get_field(page, "What").select_option(label="Promotions")
    expect(page.get_by_role("row", name="Model deleted")).to_have_count(0)
    expect(page.get_by_role("row").last).to_contain_text("Released guarded, version 1, as champion")
    expect(page.get_by_role("row").last).to_contain_text(HTML)
    assert_page_is_valid(page)
    assert page.errors == []

    page.goto(f"{admin.http.base_url}#/jobs/{job.json()['id']}")
    expect(page.get_by_text("What this job made has been deleted since.")).to_be_visible()


def test_recipe_labels_show_the_parameters_that_differ(page, admin, dataset):
    simulated.calibrate_model(admin, dataset, "alike", recipe=make_smoothing_recipe(5))
    folds = {"method": "kfold", "folds": 5}
    simulated.calibrate_model(
        admin, dataset, "alike", recipe=make_smoothing_recipe(7), validation=folds
    )
    recipes = [
        make_smoothing_recipe(5),
        make_smoothing_recipe(7),
        {"regress": {"method": "pcr", "components": 1}},
    ]
    request = {"dataset": dataset, "targets": ["SOC"], "recipes": recipes}
    comparison = admin.wait_for_result(admin.post("/v1/comparisons", request))["comparison"]

    sign_in(page, admin, path="models/alike")
    expect(page.get_by_text("Not comparable with version 1: other validation.")).to_be_visible()
    for path in ("models/alike", f"comparisons/{comparison}"):
        page.goto(f"{admin.http.base_url}#/{path}")
        wait_for_page(page, "alike" if "alike" in path else "Leaderboard")
        for window in (5, 7):
            expect(page.get_by_text(f"savgol (window {window})")).to_be_visible()
    expect(page.get_by_role("row", name="all bands + pcr")).not_to_contain_text("Tied")


def test_revoked_key_signs_out_with_an_explanation(page, admin):
    key = admin.post("/v1/keys", {"client": "leaver", "role": "predict"})
    sign_in(page, admin, {"Authorization": key["key"]}, path="models")
    wait_for_page(page, "Models")
    admin.request("DELETE", f"/v1/keys/{key['id']}")
    page.get_by_role("navigation").get_by_role("link", name="Jobs").click()
    expect(page.get_by_role("alert")).to_contain_text("This key was revoked on")
    wait_for_page(page, "Sign in")


def test_last_admin_key_cannot_be_revoked(page, tmp_path):
    with run_embedded_service(Settings(home=tmp_path), workers=0) as client:
        key = client.post("/v1/keys", {"client": "head", "role": "admin"})["key"]
        sign_in(page, client, {"Authorization": key}, path="keys")
        press_button(page, "Revoke")
        press_button(page, "Revoke key")
        expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("last admin key")


def test_second_page_of_jobs_updates_live(page, tmp_path):
    with run_embedded_service(Settings(home=tmp_path), workers=0) as client:
        dataset = simulated.upload_dataset(client, simulated.make_soil_table())
        jobs = [
            client.post(
                "/v1/calibrations", simulated.make_calibration_request(dataset, f"m{number}")
            )
            for number in range(51)
        ]
        sign_in(page, client, path="jobs")
        expect(page.get_by_text("1–50 of 51")).to_be_visible()
        press_button(page, "Next")
        expect(page.get_by_role("row", name="m0 ")).to_contain_text("Queued")
        client.post(f"/v1/jobs/{jobs[0]['id']}/cancel")
        expect(page.get_by_role("row", name="m0 ")).to_contain_text("Cancelled")
