"""Access control tests, generated from the route table so that new routes are included."""

import re
import subprocess

import pytest

from benchmarks.harness.simulated import make_calibration_request
from models_store.access.keys import ROLES
from service.api.routers import import_routers
from tests.support.resource_fixtures import (
    CALIBRATION_SOILS,
    MODEL,
    OWNER,
    PARAMETER,
    get_path_values,
    iter_get_urls,
)

ROUTES = [
    (method, route)
    for router in import_routers()
    for route in router.routes
    for method in route.methods
]
PUBLIC_PATHS = {
    "/",
    "/console/{name:path}",
    "/healthz",
    "/readyz",
    "/v2/health/live",
    "/v2/health/ready",
}
# The minimum role of matching requests, stated independently of the routes' declarations.
MIN_ROLE_PATTERNS = {
    "admin": r"DELETE |\w+ /v1/(keys|webhooks)",
    "calibrate": r".*/(datasets|calibrations|comparisons|adaptations|tests|replays|audit)"
    r"|PUT |POST /v1/models/(?!.*predict)",
}


@pytest.fixture(scope="module")
def key_headers(admin, key_for):
    headers_by_role = {role: key_for(role) for role in ROLES}
    revoked = admin.post("/v1/keys", {"client": "gone", "role": "admin"})
    headers = {"Authorization": f"Bearer {revoked['key']}"}
    admin.request("GET", "/v1/me", headers=headers)
    admin.request("DELETE", f"/v1/keys/{revoked['id']}")
    return headers_by_role | {
        "revoked": headers,
        "none": {"Authorization": ""},
    }


@pytest.mark.parametrize(
    ("method", "route"),
    [
        pytest.param(method, route, id=f"{method} {route.path}")
        for method, route in ROUTES
        if route.path not in PUBLIC_PATHS
    ],
)
def test_route_enforces_its_role(admin, key_headers, method, route):
    path = PARAMETER.sub("nothing", route.path)
    required_rank = ROLES.index(route.openapi_extra["x-role"])
    statuses = {
        key: admin.http.request(method, path, headers=headers).status_code
        for key, headers in key_headers.items()
    }

    assert statuses["none"] == statuses["revoked"] == 401
    for rank, role in enumerate(ROLES):
        assert (statuses[role] == 403) == (rank < required_rank) and statuses[role] < 500
    for role, pattern in MIN_ROLE_PATTERNS.items():
        assert required_rank >= ROLES.index(role) or not re.match(pattern, f"{method} {path}")


def fetch_readable_responses(admin, ids, headers):
    responses = {url: admin.http.get(url, headers=headers) for url in iter_get_urls(admin, ids)}
    assert max(response.status_code for response in responses.values()) < 500
    return {url: response.content for url, response in responses.items() if response.is_success}


def find_urls_containing(responses, *secrets):
    return [
        url for url, content in responses.items() if any(secret in content for secret in secrets)
    ]


def test_predict_key_cannot_read_restricted_data(admin, key_for, ids):
    value = CALIBRATION_SOILS["1400"].to_numpy()[1]
    dataset_secrets = (b"library-S", str(value)[:10].encode(), value.tobytes())
    client_secrets = (
        b"private-S",
        *(ids[kind].encode() for kind in ("batch", "run", "job", "map")),
    )
    analyst, owner, other_client = (
        fetch_readable_responses(admin, ids, key_for(*key))
        for key in (("calibrate",), ("predict", OWNER), ("predict", "other-client"))
    )

    assert all(find_urls_containing(analyst, secret) for secret in dataset_secrets)
    assert all(find_urls_containing(owner, secret) for secret in client_secrets)
    assert (
        find_urls_containing(owner, *dataset_secrets)
        == find_urls_containing(other_client, *dataset_secrets, *client_secrets)
        == []
    )
    assert not [
        url for url in other_client if any(secret.decode() in url for secret in client_secrets)
    ]
    assert not [url for url in other_client if re.search(r"/(export|report|diagnostics)\b", url)]


def test_predict_key_cannot_modify_another_clients_resources(admin, key_for, ids):
    headers, path_params = key_for("predict", "other-client"), get_path_values(ids)
    owned_routes = [
        (method, route.path)
        for method, route in ROUTES
        if re.search("{(job|batch|run|map)_id}", route.path)
    ]
    assert owned_routes
    for method, path in owned_routes:
        url = PARAMETER.sub(lambda match: path_params.get(match[1], "1"), path)
        table = {"files": {"file": ("a.csv", b"sample_id,SOC\nprivate-S000,1")}}
        bodies = [{}, {"json": {}}, {"json": {"model": MODEL}}, table]
        responses = (admin.http.request(method, url, headers=headers, **body) for body in bodies)
        statuses = {response.status_code for response in responses}
        assert statuses & {403, 404} and min(statuses) >= 400, url


def test_idempotency_keys_are_scoped_to_the_client(admin, key_for, dataset):
    def submit_calibration(client):
        headers = key_for("calibrate", client) | {"Idempotency-Key": "common"}
        request = make_calibration_request(dataset, "common")
        job = admin.request("POST", "/v1/calibrations", json=request, headers=headers).json()
        return admin.wait_for_result(job)["version"]

    assert submit_calibration("one") == submit_calibration("one") != submit_calibration("other")


def test_no_secret_is_stored(admin, settings):
    secret = admin.post("/v1/keys", {"client": "lims", "role": "predict"})["key"].encode()
    # Closing these files here would drop the service's locks: sqlite.org/howtocorrupt.html, 2.2.
    database_bytes = subprocess.check_output(["cat", *settings.home.glob("*.db*")])
    assert b"lims" in database_bytes and secret not in database_bytes
