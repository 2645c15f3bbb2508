import pytest

from benchmarks.harness.simulated import make_calibration_request


@pytest.mark.parametrize(
    "changes",
    [{"targets": ["zinc"]}, {"recipe": {"regress": {"method": "plsr", "components": 50}}}],
)
def test_infeasible_calibration_is_rejected_at_submission(admin, dataset, changes):
    response = admin.http.post(
        "/v1/calibrations", json=make_calibration_request(dataset, "never", **changes)
    )
    assert response.status_code == 422


def test_retried_calibration_creates_one_job(admin, dataset):
    request = make_calibration_request(dataset, "resent")
    options = {"json": request, "headers": {"Idempotency-Key": "a"}}
    first, second = (admin.request("POST", "/v1/calibrations", **options).json() for _ in range(2))
    assert first["id"] == second["id"]


def test_job_events_report_increasing_progress(admin, dataset):
    job = admin.post("/v1/calibrations", make_calibration_request(dataset, "streamed"))
    progress = [event["progress"] for event in admin.stream_job(job)]
    assert progress == sorted(progress) and progress[-1] == 1


def test_finished_job_cannot_be_cancelled(admin, dataset):
    job = admin.post("/v1/calibrations", make_calibration_request(dataset, "not-cancelled"))
    admin.wait_for_result(job)
    assert admin.http.post(f"/v1/jobs/{job['id']}/cancel").json()["code"] == "job_ended"
