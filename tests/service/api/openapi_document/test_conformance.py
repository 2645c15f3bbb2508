"""Real responses, validated strictly against the OpenAPI document."""

import json
import shutil

import pytest

from benchmarks.harness import simulated
from models_store.settings import Settings
from service.server import run_embedded_service
from tests.compatibility.make_home import RELEASES
from tests.support.batch_requests import submit_batch, wait_for_batch
from tests.support.openapi_validation import ResponseValidator
from tests.support.resource_fixtures import iter_get_urls


@pytest.fixture(scope="module")
def validator(admin):
    return ResponseValidator(admin.get("/openapi.json"))


@pytest.fixture
def samples():
    """A request with a located sample, a rejected one, an invalid one and a plain one."""
    body = simulated.make_json_samples(simulated.make_soil_table(4, seed=3))
    body["samples"][1]["spectrum"][20] += 0.5
    body["samples"][2]["spectrum"] = [None]
    return body


def find_errors(validator, responses):
    return [error for response in responses for error in validator.find_errors(response)]


def test_undeclared_field_is_detected(admin):
    document = admin.get("/openapi.json")
    del document["components"]["schemas"]["Identity"]["properties"]["role"]
    assert ResponseValidator(document).find_errors(admin.request("GET", "/v1/me"))


def test_prediction_conforms(admin, model, validator, samples):
    response = admin.request("POST", f"/v1/models/{model}/predict", json=samples)
    assert {"ok", "rejected", "invalid"} <= {row["status"] for row in response.json()["results"]}
    assert validator.find_errors(response) == []


def test_batch_flow_conforms(admin, model, validator, samples):
    samples["samples"][0] |= {"longitude": 9.1, "latitude": 48.2, "metadata": {"crop": "rye"}}
    submission = submit_batch(admin, model, samples)
    batch = wait_for_batch(admin, submission)
    search = f"/v1/results?batch={batch.rpartition('/')[2]}"
    urls = [submission.headers["Location"], batch, f"{batch}/results", search]
    urls += [f"{batch}/results?format=geojson"]
    responses = [submission, *(admin.request("GET", url) for url in urls)]
    assert find_errors(validator, responses) == []


def test_every_get_route_conforms(admin, ids, validator):
    assert find_errors(validator, map(admin.http.get, iter_get_urls(admin, ids))) == []


@pytest.mark.parametrize("release", sorted(RELEASES.glob("*/")), ids=lambda path: path.name)
def test_what_a_release_stored_conforms(release, validator, tmp_path):
    shutil.unpack_archive(release / "home.zip", tmp_path)
    recorded = json.loads((release / "recorded.json").read_text())
    with run_embedded_service(Settings(home=tmp_path), workers=0) as client:
        urls = ["/v1/jobs", *recorded["kept"]]
        assert find_errors(validator, [client.request("GET", url) for url in urls]) == []
