import re

import pytest


@pytest.mark.parametrize(
    ("method", "path", "content", "status", "code"),
    [
        ("GET", "/v1/nothing", None, 404, "not_found"),
        ("GET", "/v1/datasets/nothing", None, 404, "dataset_not_found"),
        ("GET", "/v1/jobs/nothing/events", None, 404, "job_not_found"),
        ("GET", "/v1/datasets?limt=5", None, 422, "invalid_request"),
        ("PUT", "/v1/datasets", None, 405, "method_not_allowed"),
        ("POST", "/v1/datasets", "{}", 415, "unsupported_media_type"),
        ("POST", "/v1/calibrations", '{"seed": NaN}', 422, "invalid_request"),
        ("POST", "/v1/calibrations", "{", 422, "invalid_request"),
    ],
)
def test_errors_are_problem_documents(admin, method, path, content, status, code):
    headers = {"Content-Type": "application/json"}
    response = admin.http.request(method, path, content=content, headers=headers)
    assert response.headers["Content-Type"] == "application/problem+json"
    assert (response.status_code, response.json()["code"]) == (status, code)


def test_metrics_count_requests_by_route(admin, dataset):
    admin.get(f"/v1/datasets/{dataset}")
    text = admin.request("GET", "/metrics").text
    assert 'route="/v1/datasets/{dataset_id}",status="200"' in text


def test_metrics_count_jobs_by_status(admin):
    assert 'soilcal_jobs{status="queued"}' in admin.request("GET", "/metrics").text


def test_api_reference_loads_only_local_assets(admin):
    assets = re.findall(r'(?:src|href)="([^"]+)"', admin.request("GET", "/docs").text)
    assert assets and all(url.startswith("/") and admin.request("GET", url) for url in assets)
