"""The printable report of a batch."""

import pytest

from benchmarks.harness.simulated import make_json_samples, make_soil_table
from tests.support.batch_requests import submit_batch, wait_for_batch


@pytest.fixture(scope="module")
def batches(admin, model, key_for):
    """The paths of a batch of one check soil, and of a later batch with an invalid sample."""
    body, headers = make_json_samples(make_soil_table()[[20, 21]]), key_for("predict", "printer")
    body["instrument"] = "bench <1>"
    admin.request("PUT", "/v1/check-soils/printed-check", json={"clients": ["printer"]})
    check_body = body | {"samples": [body["samples"][0] | {"id": "printed-check"}]}
    check_batch = wait_for_batch(admin, submit_batch(admin, model, check_body, headers=headers))
    body["samples"][1] |= {"id": "<i>", "spectrum": [0.4]}
    routine_batch = wait_for_batch(admin, submit_batch(admin, model, body, headers=headers))
    return {"check": check_batch, "routine": routine_batch}


def get_sections(admin, batch):
    sections = admin.request("GET", f"{batch}/report").text.split("<h2>")
    return dict(zip(["header", "results", "held_back", "checks"], sections, strict=False))


def test_report_has_values_with_intervals(admin, batches):
    soc = admin.get(f"{batches['routine']}/results")["results"][0]["predictions"]["SOC"]
    section = get_sections(admin, batches["routine"])["results"]
    assert f"<b>{soc['reported']}</b>" in section
    assert f"{soc['reported_lower']} to {soc['reported_upper']}" in section


def test_report_lists_held_back_samples_with_reasons(admin, batches):
    section = get_sections(admin, batches["routine"])["held_back"]
    assert "&lt;i&gt;" in section and "has 1 values" in section and "S020" not in section


def test_report_marks_check_soils(admin, batches):
    marker = 'printed-check <span class="note">check soil'
    assert marker in get_sections(admin, batches["check"])["results"]
    assert "check soil" not in get_sections(admin, batches["routine"])["results"]


def test_report_has_the_check_scans_of_the_day(admin, batches):
    assert "printed-check" in get_sections(admin, batches["routine"])["checks"]


def test_report_escapes_html(admin, batches):
    html = admin.request("GET", f"{batches['routine']}/report").text
    assert "bench &lt;1&gt;" in html and "<i>" not in html


def test_check_soil_is_held_back(admin, batches):
    assert "check soil" in admin.get(f"{batches['check']}/held-back")["items"][0]["message"]
