"""Under a policy, a version that is not released serves no `predict` key and no `ok` result."""

from itertools import count

import polars as pl
import pytest

from benchmarks.harness import simulated
from models_store.access.keys import Identity
from models_store.registry.model_registry import resolve_version
from models_store.registry.policies import find_violations
from models_store.store import get_cached_store
from service.api.core.concurrency_limits import MAX_INLINE_BODY_BYTES
from tests.support.quality_requests import make_prefixed_soils

MODEL_NAMES = (f"unreleased-{number}" for number in count())
SOILS = simulated.make_soil_table(36, seed=5).with_columns(
    longitude=-97.6 + pl.int_range(36) // 6 / 5000, latitude=38.8 + pl.int_range(36) % 6 / 5000
)
SAMPLES = simulated.make_json_samples(SOILS[:2])
LARGE_SAMPLES = simulated.make_json_samples(
    simulated.make_soil_table(MAX_INLINE_BODY_BYTES // 1000, seed=5)
)
PREDICT_BODIES = {
    "small": {"json": SAMPLES},
    "large": {"json": LARGE_SAMPLES},
    "file": simulated.make_csv_form(SOILS[:2]),
}


@pytest.fixture(scope="module")
def predict_key(key_for):
    return key_for("predict", "unreleased-app")


@pytest.fixture
def model_name(admin, model):
    """A model without a policy: version 1 is the champion, and version 2 was never promoted."""
    model_name = next(MODEL_NAMES)
    content = admin.request("GET", f"/v1/models/{model}/versions/1/export").content
    for _ in range(2):
        admin.request("POST", f"/v1/models/{model_name}/versions", files={"file": ("m", content)})
    return model_name


def set_policy(admin, model_name, requirement="require_reason"):
    admin.request("PUT", f"/v1/models/{model_name}/policy", json={requirement: True})


def promote_version(admin, model_name, version, pointer="aliases/champion"):
    admin.request(
        "PUT", f"/v1/models/{model_name}/{pointer}", json={"version": version, "reason": "Why"}
    )


def post_prediction(admin, model_name, version, headers=None, body="small"):
    path = f"/v1/models/{model_name}/predict?version={version}"
    return admin.http.post(path, headers=headers, **PREDICT_BODIES[body])


def submit_soils(admin, path, headers=None, **fields):
    return admin.http.post(path, headers=headers, **simulated.make_csv_form(SOILS, **fields))


def assert_unreleased_error(response):
    assert (response.status_code, response.json()["code"]) == (403, "unreleased_version")


@pytest.mark.parametrize("body", PREDICT_BODIES)
def test_predict_key_is_refused_although_the_version_is_cached(
    admin, model_name, predict_key, body
):
    assert post_prediction(admin, model_name, 2, predict_key, body).status_code == 200
    set_policy(admin, model_name)
    assert post_prediction(admin, model_name, 2, body=body).status_code == 200

    assert_unreleased_error(post_prediction(admin, model_name, 2, predict_key, body))


@pytest.mark.parametrize("body", PREDICT_BODIES)
def test_other_keys_get_the_same_values_marked_as_unreleased(admin, model_name, body):
    set_policy(admin, model_name)

    released, unreleased = (
        post_prediction(admin, model_name, number, body=body).json() for number in (1, 2)
    )

    assert simulated.get_predicted_values(unreleased) == simulated.get_predicted_values(released)
    assert released["results"][0]["status"] == "ok"
    for result in unreleased["results"]:
        assert result["predictions"]["SOC"]["status"] != "ok"
        assert "unreleased_version" in [reason["code"] for reason in result["reasons"]]


@pytest.mark.parametrize("path", ["/v1/batches", "/v1/veris/runs"])
def test_predict_key_cannot_submit_a_job_for_an_unreleased_version(
    admin, model_name, predict_key, path
):
    set_policy(admin, model_name)
    assert_unreleased_error(submit_soils(admin, path, predict_key, model=model_name, version="2"))


def test_predict_key_cannot_predict_a_stored_run_with_an_unreleased_version(
    admin, model_name, predict_key
):
    set_policy(admin, model_name)
    run = admin.wait_for_result(submit_soils(admin, "/v1/veris/runs", predict_key).json())["run"]
    path, body = f"/v1/veris/runs/{run}/predictions", {"model": model_name, "version": 2}
    assert_unreleased_error(admin.http.post(path, json=body, headers=predict_key))


def test_predict_key_cannot_map_unreleased_results(admin, model_name, predict_key):
    job = submit_soils(admin, "/v1/batches", predict_key, model=model_name, version="2").json()
    batch = admin.wait_for_result(job)["batch"]
    set_policy(admin, model_name)
    assert_unreleased_error(
        admin.http.post(f"/v1/batches/{batch}/maps", json={}, headers=predict_key)
    )


def test_unreleased_reason_propagates_from_batch_to_map(admin, model_name):
    set_policy(admin, model_name)
    batch_id = admin.wait_for_result(
        submit_soils(admin, "/v1/batches", model=model_name, version="2").json()
    )["batch"]
    map_id = admin.wait_for_result(admin.post(f"/v1/batches/{batch_id}/maps", {}))["map"]

    batch = admin.get(f"/v1/batches/{batch_id}")
    assert (batch["statuses"]["ok"], batch["reasons"]["unreleased_version"]) == (0, len(SOILS))
    warnings = admin.get(f"/v1/maps/{map_id}")["warnings"]
    assert "unreleased_version" in [warning["code"] for warning in warnings]


def test_run_calibrated_under_a_policy_is_marked(admin, model_name):
    set_policy(admin, model_name)
    form = simulated.make_csv_form(SOILS.drop("SOC", "clay"))
    run = admin.wait_for_result(admin.request("POST", "/v1/veris/runs", **form).json())["run"]
    cores = SOILS[::2].select("sample_id", "longitude", "latitude", "SOC").write_csv().encode()
    form = {"files": {"file": ("cores.csv", cores)}, "data": {"model": model_name}}

    admin.wait_for_result(
        admin.request("POST", f"/v1/veris/runs/{run}/calibrations", **form).json()
    )

    (prediction,) = admin.get(f"/v1/veris/runs/{run}")["predictions"]
    assert prediction["reasons"]["unreleased_version"] == len(SOILS)


@pytest.mark.parametrize("pointer", ["aliases/champion", "aliases/staging", "instruments/mp5"])
def test_promotion_releases_a_version_immediately(admin, model_name, predict_key, pointer):
    set_policy(admin, model_name)
    assert_unreleased_error(post_prediction(admin, model_name, 2, predict_key))
    promote_version(admin, model_name, 2, pointer)
    assert post_prediction(admin, model_name, 2, predict_key).json()["results"][0]["status"] == "ok"


def test_superseded_version_stays_released(admin, model_name, predict_key):
    set_policy(admin, model_name)
    promote_version(admin, model_name, 2)
    assert post_prediction(admin, model_name, 1, predict_key).json()["results"][0]["status"] == "ok"


def test_superseded_version_must_meet_the_policy(admin, model_name, predict_key):
    promote_version(admin, model_name, 2)
    set_policy(admin, model_name, "require_test")
    assert_unreleased_error(post_prediction(admin, model_name, 1, predict_key))


def test_rolled_back_version_is_unreleased(admin, model_name, predict_key):
    set_policy(admin, model_name)
    promote_version(admin, model_name, 2)
    promote_version(admin, model_name, 1)
    assert_unreleased_error(post_prediction(admin, model_name, 2, predict_key))


def test_withdrawn_version_is_unreleased(admin, model_name, predict_key):
    set_policy(admin, model_name)
    admin.request("DELETE", f"/v1/models/{model_name}/aliases/champion")
    assert_unreleased_error(post_prediction(admin, model_name, 1, predict_key))


def test_passed_test_alone_does_not_release_a_version(admin, model_name):
    set_policy(admin, model_name, "require_test")
    body = {"dataset": simulated.upload_dataset(admin, make_prefixed_soils("unreleased-", 30))}
    admin.wait_for_result(admin.post(f"/v1/models/{model_name}/versions/2/tests", body))

    assert admin.get(f"/v1/models/{model_name}/versions/2/promotion")["obstacles"] == []
    assert admin.get(f"/v1/models/{model_name}/versions/2")["released"] is False


def test_another_spelling_of_the_maker_is_not_a_second_person(admin, settings, model_name):
    set_policy(admin, model_name, "require_second_person")
    with get_cached_store(settings).read() as session:
        violations = find_violations(
            session, resolve_version(session, model_name, "2"), Identity("key", "Local ", "admin")
        )
    assert [violation.code for violation in violations] == ["second_person_required"]
