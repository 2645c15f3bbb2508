"""NUL, lone surrogates and huge integers in every part of a request, on both databases."""

import json
from urllib.parse import quote

import pytest

from benchmarks.harness.simulated import (
    PLSR,
    make_calibration_request,
    make_csv_form,
    make_json_samples,
)
from models_store.settings import Settings
from service.api.routers import import_routers
from service.server import run_embedded_service
from tests.support.resource_fixtures import (
    MODEL,
    PARAMETER,
    PRIVATE_SOILS,
    create_resources,
    get_path_values,
)

EDGE_CASE_VALUES = ["a\0b", "a\ud800b", 2**31, 10**400]
HEADERS = {"Content-Type": "application/json"}


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def populated_service(request, tmp_path_factory):
    url = (
        request.getfixturevalue("postgres").create_database() if request.param != "sqlite" else None
    )
    settings = Settings(home=tmp_path_factory.mktemp("edge_value"), database_url=url)
    with run_embedded_service(settings, workers=1) as client:
        yield client, create_resources(client)


def generate_variants(value, replacement):
    """Yield `value` with each key and leaf replaced in turn; in lists, only the first item."""
    match value:
        case dict():
            yield value | {str(replacement): 1}
            for name, item in value.items():
                yield from (
                    value | {name: changed} for changed in generate_variants(item, replacement)
                )
        case [first, *rest]:
            yield from ([changed, *rest] for changed in generate_variants(first, replacement))
        case _:
            yield replacement


def encode_with_surrogates(text):
    return str(text).encode(errors="surrogatepass")


def assert_no_server_error(client, response):
    """Assert that the request was rejected, or created a readable resource without a crash."""
    assert response.status_code < 500, response.request.url
    if response.status_code == 202:
        *_, job = client.stream_job(response.json())
        assert job["status"] == "succeeded" or job["error"]["code"] != "unit_crashed", job
        if batch := (job["result"] or {}).get("batch"):
            client.get(f"/v1/batches/{batch}/results")
    if location := response.headers.get("Location"):
        client.get(location)


@pytest.mark.parametrize(
    "edge_value", EDGE_CASE_VALUES, ids=lambda edge_value: ascii(edge_value)[:12]
)
class TestEdgeCaseValue:
    def test_json_body_causes_no_server_error(self, populated_service, edge_value):
        client, ids = populated_service
        samples, dataset = make_json_samples(PRIVATE_SOILS[:2]), ids["dataset"]
        requests = {
            "POST /v1/keys": {"client": "app", "role": "predict"},
            "POST /v1/calibrations": make_calibration_request(
                dataset, "edge_value", group_by=None, seed=0
            ),
            "POST /v1/comparisons": {
                "dataset": dataset,
                "model": "label",
                "targets": ["SOC"],
                "recipes": [PLSR],
            },
            f"POST /v1/datasets/{dataset}/preview": {"preprocess": [{"method": "snv"}]},
            f"PUT /v1/models/{MODEL}/aliases/odd": {"version": 1},
            f"POST /v1/models/{MODEL}/predict": samples,
            "POST /v1/batches": samples | {"model": MODEL, "name": "order", "version": 1},
            f"POST /v1/veris/runs/{ids['run']}/predictions": {"model": MODEL, "version": 1},
            "POST /v1/lab-values": {"samples": [{"id": "private-S000", "values": {"SOC": 2.0}}]},
        }
        for request, body in requests.items():
            for changed in map(json.dumps, generate_variants(body, edge_value)):
                response = client.http.request(*request.split(), content=changed, headers=HEADERS)
                assert_no_server_error(client, response)

    def test_multipart_form_causes_no_server_error(self, populated_service, edge_value):
        client, _ = populated_service
        table = PRIVATE_SOILS.write_csv().encode()
        tables = [
            table.replace(word, encode_with_surrogates(edge_value))
            for word in (b"private-S000", b"clay", b"1400,")
        ]
        fields = [
            {name: encode_with_surrogates(edge_value)}
            for name in ("name", "id_column", "id_pattern", "joins", "crs")
        ]
        fields.append({"units": json.dumps({"SOC": edge_value})})
        for path in ("/v1/datasets", "/v1/batches", "/v1/veris/runs"):
            model = {} if path == "/v1/datasets" else {"model": MODEL}
            forms = [make_csv_form(PRIVATE_SOILS, **model, **field) for field in fields]
            forms += [
                make_csv_form(PRIVATE_SOILS, **model) | {"files": {"file": ("a", t)}}
                for t in tables
            ]
            for form in forms:
                assert_no_server_error(client, client.http.post(path, **form))

    def test_url_causes_no_server_error(self, populated_service, edge_value):
        client, ids = populated_service
        quoted, path_params = quote(encode_with_surrogates(edge_value)), get_path_values(ids)
        for route in (route for router in import_routers() for route in router.routes):
            names = PARAMETER.findall(route.path)
            valid_params = {name: path_params.get(name, "nothing") for name in names}
            if "GET" in route.methods and route.include_in_schema:
                urls = [route.path_format.format(**valid_params | {name: quoted}) for name in names]
                urls += [
                    f"{route.path_format.format(**valid_params)}?{parameter.alias}={quoted}"
                    for parameter in route.dependant.query_params
                ]
                for url in urls:
                    assert_no_server_error(client, client.http.get(url))


def test_text_with_nul_is_rejected(populated_service):
    response = populated_service[0].http.post(
        "/v1/keys", json={"client": "app", "role": "predict", "label": "a\0b"}
    )
    assert response.status_code == 422 and "NUL" in response.json()["detail"]
