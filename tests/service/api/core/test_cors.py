import re

import pytest
from pydantic import ValidationError
from starlette.middleware.cors import CORSMiddleware

from benchmarks.harness import simulated
from benchmarks.harness.servers import ROOT
from models_store.settings import Settings
from models_store.store import Store
from service.api.app import create_app
from service.api.core.cors import EXPOSED_HEADERS
from service.server import run_embedded_service

ORIGIN = "https://app.example.org"
ALLOW_ORIGIN = "Access-Control-Allow-Origin"


@pytest.fixture(scope="module")
def client(tmp_path_factory, admin, model):
    settings = Settings(home=tmp_path_factory.mktemp("cors"), cors_origins=ORIGIN)
    export = admin.request("GET", f"/v1/models/{model}/versions/1/export").content
    with run_embedded_service(settings, workers=0) as client:
        client.request("POST", "/v1/models/soc/versions", files={"file": ("m.soilcal", export)})
        yield client


def send_preflight(client, origin=ORIGIN):
    headers = {
        "Origin": origin,
        "Authorization": "",
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,content-encoding,idempotency-key",
    }
    return client.http.options("/v1/batches", headers=headers)


def test_no_origin_is_allowed_by_default(admin):
    assert ALLOW_ORIGIN not in send_preflight(admin).headers


def test_default_settings_add_no_middleware(tmp_path):
    app = create_app(Store(Settings(home=tmp_path)), workers=0)
    assert CORSMiddleware not in [middleware.cls for middleware in app.user_middleware]


def test_preflight_needs_no_key(client):
    response = send_preflight(client)
    assert (response.status_code, response.headers[ALLOW_ORIGIN]) == (200, ORIGIN)
    assert "authorization" in response.headers["Access-Control-Allow-Headers"]


def test_unlisted_origin_is_not_allowed(client):
    assert ALLOW_ORIGIN not in send_preflight(client, "https://other.example.org").headers


def test_fast_path_has_the_headers(client):
    body = simulated.make_json_samples(simulated.make_soil_table(1))
    response = client.request(
        "POST", "/v1/models/soc/predict", json=body, headers={"Origin": ORIGIN}
    )
    assert response.headers[ALLOW_ORIGIN] == ORIGIN
    exposed = response.headers["Access-Control-Expose-Headers"].split(", ")
    assert {"ETag", "Location", "Retry-After", "Content-Range", "Content-Disposition"} <= {*exposed}


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [("/v1/me", {"Authorization": ""}, 401), ("/v1/jobs/none", {}, 404), ("/v1/me?x=1", {}, 422)],
)
def test_error_has_the_headers(client, path, headers, status):
    response = client.http.get(path, headers=headers | {"Origin": ORIGIN})
    assert (response.status_code, response.headers[ALLOW_ORIGIN]) == (status, ORIGIN)


def test_every_soilcal_header_is_exposed():
    source = "".join(path.read_text() for path in (ROOT / "service" / "api").rglob("*.py"))
    assert set(re.findall(r'"(Soilcal-[\w-]+)"', source)) <= set(EXPOSED_HEADERS)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://a.org, http://localhost:5173", ("https://a.org", "http://localhost:5173")),
        ("HTTPS://App.Example.org:443/", (ORIGIN,)),
        ("https://böden.example", ("https://xn--bden-5qa.example",)),
        ("capacitor://localhost,http://[::1]:80", ("capacitor://localhost", "http://[::1]")),
        ("*", ("*",)),
    ],
)
def test_origins_are_normalized_as_a_browser_sends_them(monkeypatch, text, expected):
    monkeypatch.setenv("SOILCAL_CORS_ORIGINS", text)
    assert Settings().cors_origins == expected


@pytest.mark.parametrize(
    "origin",
    ["a.org", "localhost:5173", "null", "https://a.org/app", "https://*.a.org", "https://a.org:x"],
)
def test_bad_origin_is_rejected_by_name(origin):
    with pytest.raises(ValidationError, match=re.escape(f"{origin!r} is not an origin")):
        Settings(cors_origins=origin)
