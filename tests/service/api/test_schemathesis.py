"""Generated requests, valid and not, to every operation of the OpenAPI document."""

import socket
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import hypothesis
import pytest
import schemathesis
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from models_store.settings import Settings
from service.server import run_embedded_service
from tests.support.resource_fixtures import MODEL, create_resources, get_path_values

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
EXAMPLE_COUNT = 25


@pytest.fixture(scope="module")
def receiver():
    """Yield the URL of a loopback server, the only address that generated webhooks use."""
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def loopback_only(monkeypatch):
    resolve, blocked_hosts = socket.getaddrinfo, []

    def resolve_loopback_only(host, *arguments, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            blocked_hosts.append(host)
            raise socket.gaierror(host)
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback_only)
    yield
    assert blocked_hosts == []


@pytest.fixture
def populated_service(tmp_path, loopback_only):
    """Yield a service without workers, so that generated jobs are accepted but never run."""
    settings = Settings(home=tmp_path, webhook_networks=["127.0.0.1/32"])
    with run_embedded_service(settings, workers=1) as client:
        ids = create_resources(client)
    with run_embedded_service(settings, workers=0) as client:
        yield client, ids


def override_fields(generated, overrides):
    if isinstance(generated, dict):
        return {name: overrides.get(name, value) for name, value in generated.items()}
    return generated


def test_responses_conform_to_the_openapi_schema(populated_service, receiver, subtests):
    client, ids = populated_service
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json"))
    operations = [result.ok() for result in schema.get_all_operations()]
    valid_values = get_path_values(ids) | {
        "dataset": ids["dataset"],
        "model": MODEL,
        "targets": ["SOC"],
    }
    call_options = {
        "base_url": str(client.http.base_url),
        "headers": {"Authorization": client.http.headers["Authorization"]},
        "allow_redirects": False,
        "timeout": 60,
    }

    @hypothesis.settings(
        max_examples=EXAMPLE_COUNT,
        derandomize=True,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.data())
    def check_operation(operation, data):
        mode = data.draw(st.sampled_from(GenerationMode))
        case = data.draw(operation.as_strategy(generation_mode=mode))
        case.body = override_fields(case.body, {"url": receiver})
        if data.draw(st.integers(0, 3)) < 3:  # Most requests should get past a 404.
            case.path_parameters = override_fields(case.path_parameters, valid_values)
            case.body = override_fields(case.body, valid_values)
        case.call_and_validate(checks=CHECKS, **call_options)

    for operation in sorted(operations, key=lambda operation: operation.method.upper() == "DELETE"):
        with subtests.test(operation.label):
            check_operation(operation)
