"""Policies, promotions, instruments and the audit log."""

from itertools import count

import polars as pl
import pytest

from benchmarks.harness import simulated
from tests.support.batch_requests import submit_batch, wait_for_batch

SAMPLES = simulated.make_json_samples(simulated.make_soil_table(2, seed=5))
INSTRUMENT, INSTRUMENT_PATH = "FOSS/2 é", "instruments/FOSS%2F2 é"
MODEL_NAMES = (f"released-{number}" for number in count())


@pytest.fixture(scope="module")
def model_file(admin, model):
    return admin.request("GET", f"/v1/models/{model}/versions/champion/export").content


@pytest.fixture(scope="module")
def keys(key_for):
    return {name: key_for("calibrate", name) for name in ("maker", "head")} | {"admin": {}}


@pytest.fixture
def model_client(admin, keys, model_file):
    """Return an API client for a new model, which can act as any of the `keys`."""

    class ModelClient:
        name = next(MODEL_NAMES)

        def send_request(self, method, path="", client="maker", **options):
            url = f"/v1/models/{self.name}{path}"
            return admin.http.request(method, url, headers=keys[client], **options)

        def add_version(self):
            files = {"file": ("m", model_file)}
            return self.send_request("POST", "/versions", files=files).json()["version"]

        def set_policy(self, client="maker", **requirements):
            return self.send_request("PUT", "/policy", client, json=requirements)

        def promote_version(self, version, pointer="aliases/champion", client="maker", **fields):
            return self.send_request(
                "PUT", f"/{pointer}", client, json={"version": version, **fields}
            )

        def get_served_version(self, instrument=None, **query):
            scans = SAMPLES | {"instrument": instrument}
            return (
                self.send_request("POST", "/predict", json=scans, params=query)
                .json()
                .get("version")
            )

        def get_audit_entries(self, **filters):
            return admin.get("/v1/audit", model=self.name, **filters)["items"][::-1]

    return ModelClient()


@pytest.mark.parametrize("pointer", ["aliases/champion", "aliases/staging", "instruments/mp5"])
def test_every_pointer_requires_a_second_person(model_client, pointer):
    model_client.set_policy(require_second_person=True)
    model_client.add_version()
    initial_entries = model_client.get_audit_entries()

    response = model_client.promote_version(1, pointer)

    assert (response.status_code, response.json()["code"]) == (409, "second_person_required")
    assert (
        model_client.get_served_version(),
        model_client.get_served_version(instrument="mp5"),
        model_client.get_audit_entries(),
    ) == (None, None, initial_entries)
    assert model_client.promote_version(1, pointer, client="head").json()["version"] == 1


def test_creator_cannot_approve_with_another_key(model_client, key_for, keys):
    model_client.add_version()
    keys["second key"] = key_for("admin", "maker")
    response = model_client.send_request("POST", "/versions/1/approvals", "second key", json={})
    assert response.status_code == 409


def test_approval_applies_to_one_version(model_client):
    model_client.set_policy(require_second_person=True)
    model_client.add_version(), model_client.add_version()

    response = model_client.send_request(
        "POST", "/versions/1/approvals", "head", json={"reason": "Read."}
    )

    assert (response.json()["client"], response.json()["approved_by"]) == ("maker", ["head"])
    assert [model_client.promote_version(number).status_code for number in (2, 1)] == [409, 200]


def test_every_property_must_have_passed_its_latest_test(admin, model_client, dataset):
    model_client.set_policy(require_test=True)
    simulated.calibrate_model(admin, dataset, model_client.name, targets=["SOC", "clay"])
    soils = simulated.make_soil_table(seed=8).with_columns(sample_id="T" + pl.col("sample_id"))

    def get_error_code_after_test(table):
        body = {"dataset": simulated.upload_dataset(admin, table, units='{"SOC": "%"}')}
        admin.wait_for_result(
            model_client.send_request("POST", "/versions/1/tests", json=body).json()
        )
        return model_client.promote_version(1).json().get("code")

    assert model_client.promote_version(1).json()["code"] == "test_required"
    assert get_error_code_after_test(soils.drop("clay")) == "test_required"
    assert get_error_code_after_test(soils) is None
    assert get_error_code_after_test(soils.with_columns(pl.col("SOC") + 1)) == "test_failed"


def test_policy_can_require_a_reason(model_client):
    model_client.add_version(), model_client.add_version()
    model_client.set_policy(require_reason=True)
    assert model_client.promote_version(2, reason=" ").json()["code"] == "reason_required"
    assert (
        model_client.promote_version(2, reason="More clay soils.").json()["reason"]
        == "More clay soils."
    )
    assert model_client.get_served_version() == 2


def test_only_an_admin_can_remove_a_requirement(model_client):
    model_client.set_policy(require_test=True)
    assert model_client.set_policy(require_second_person=True).status_code == 403
    assert model_client.send_request("GET").json()["policy"]["require_test"] is True


def test_unknown_requirement_is_rejected(model_client):
    model_client.set_policy(require_test=True)
    assert model_client.set_policy(require_tests=False, client="admin").status_code == 422
    assert model_client.send_request("GET").json()["policy"]["require_test"] is True


def test_audit_log_records_a_policy_change(model_client):
    model_client.set_policy(require_test=True)
    model_client.set_policy(client="admin", reason="In a hurry.")

    entry = model_client.get_audit_entries(action="policy_set")[-1]
    assert (entry["before"]["require_test"], entry["after"]["require_test"]) == (True, False)
    assert (entry["client"], entry["reason"]) == ("local", "In a hurry.")


@pytest.fixture
def deleted_model(model_client):
    model_client.add_version()
    model_client.set_policy(require_second_person=True)
    model_client.send_request(
        "DELETE", client="admin", params={"serving": True, "reason": "Obsolete."}
    )
    return model_client


def test_audit_log_records_each_step_of_a_model_deletion(deleted_model):
    entries = deleted_model.get_audit_entries()[-3:]
    assert [(entry["action"], entry["reason"]) for entry in entries] == [
        (action, "Obsolete.") for action in ("alias_moved", "version_deleted", "model_deleted")
    ]


def test_history_survives_model_deletion(deleted_model):
    history = deleted_model.send_request("GET", "/history").json()["items"]
    assert deleted_model.send_request("GET").status_code == 404
    assert [entry["version"] for entry in history] == [None, 1]


def test_recreated_model_continues_the_version_numbers(deleted_model):
    assert deleted_model.add_version() == 2


def test_recreated_model_inherits_the_policy(deleted_model):
    deleted_model.add_version()
    assert deleted_model.get_served_version() is None


def test_model_with_stored_batches_cannot_be_deleted(admin, model_client):
    model_client.add_version()
    wait_for_batch(admin, submit_batch(admin, model_client.name, SAMPLES))
    problem = model_client.send_request("DELETE", client="admin", params={"serving": True}).json()
    assert problem["detail"].startswith("Version 1 has stored batches (1).")
    assert model_client.get_served_version() == 1


@pytest.fixture
def assignment(model_client):
    """Assign version 2 to `INSTRUMENT`, with version 1 as champion, and return the response."""
    model_client.add_version(), model_client.add_version()
    return model_client.promote_version(2, INSTRUMENT_PATH).json()


def test_assignment_reports_the_instrument_mismatch(assignment):
    (change,) = assignment["changes"]
    assert change["message"].endswith(f"from an unnamed instrument, instead of {INSTRUMENT}.")


def test_assignment_overrides_only_the_champion(model_client, assignment):
    assert [model_client.get_served_version(name) for name in (INSTRUMENT, "other", None)] == [
        2,
        1,
        1,
    ]
    assert model_client.get_served_version(INSTRUMENT, version=1) == 1


def test_model_resource_lists_assignments(model_client, assignment):
    assert model_client.send_request("GET").json()["instruments"] == {INSTRUMENT: 2}


def test_assigned_version_cannot_be_deleted(model_client, assignment):
    assert model_client.send_request("DELETE", "/versions/2", "admin").status_code == 409


def test_champion_promotion_reports_unchanged_assignments(model_client, assignment):
    changes = model_client.promote_version(1).json()["changes"]
    assert [change["code"] for change in changes] == ["instrument_unchanged"]


def test_unassigned_instrument_uses_the_champion(model_client, assignment):
    model_client.send_request("DELETE", f"/{INSTRUMENT_PATH}", "admin")
    assert model_client.get_served_version(INSTRUMENT) == 1


def test_promotion_reports_the_previewed_changes(admin, model_client):
    dataset = simulated.upload_dataset(admin, simulated.make_soil_table(), units='{"SOC": "g/kg"}')
    simulated.calibrate_model(admin, dataset, model_client.name, targets=["SOC", "clay"])
    model_client.add_version()

    preview = model_client.send_request("GET", "/versions/2/promotion").json()
    assert (preview["previous"], model_client.get_served_version()) == (1, 1)
    assert [change["message"] for change in preview["changes"] if change["disruptive"]] == [
        "The unit of SOC goes from g/kg to %.",
        "clay is no longer predicted.",
    ]
    assert model_client.promote_version(2).json()["changes"] == preview["changes"]


@pytest.fixture
def audit_entries(model_client):
    model_client.add_version()
    model_client.promote_version(1, "aliases/staging", client="head")
    return model_client.get_audit_entries()


@pytest.mark.parametrize("filters", [{"client": "head"}, {"subject": "staging"}])
def test_audit_log_filters_by_field(model_client, audit_entries, filters):
    assert model_client.get_audit_entries(**filters) == audit_entries[-1:]


def test_audit_log_filters_by_time(model_client, audit_entries):
    timestamp = audit_entries[-1]["created_at"]
    assert model_client.get_audit_entries(since=timestamp) == audit_entries[-1:]
    assert model_client.get_audit_entries(until=timestamp) == audit_entries[:-1]
    assert model_client.get_audit_entries(since="2020-01-01") == audit_entries


def test_asterisk_is_the_only_action_wildcard(model_client, audit_entries):
    entries = model_client.get_audit_entries(action="*_moved")
    assert [entry["action"] for entry in entries] == ["alias_moved"] * 2
    assert model_client.get_audit_entries(action="%") == []


def test_key_entries_are_visible_to_admins_only(admin, keys, key_for):
    admin.post("/v1/keys", {"client": "newcomer", "role": "predict", "reason": "Joined."})
    request = {"url": "/v1/audit", "params": {"action": "key_*"}}
    assert admin.http.get(**request).json()["items"][0]["reason"] == "Joined."
    assert admin.http.get(**request, headers=keys["head"]).json()["total"] == 0
    assert admin.http.get(**request, headers=key_for("predict")).status_code == 403
