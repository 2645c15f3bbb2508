"""A model's `offline` setting."""

import pytest


@pytest.fixture
def route(new_model, unique_name):
    return f"/v1/models/{new_model(unique_name)}"


def test_offline_is_disabled_by_default(admin, route):
    assert admin.get(route)["offline"] is False


def test_setting_is_shown_on_the_model(admin, route):
    response = admin.request("PUT", f"{route}/offline", json={"enabled": True})
    assert (response.json(), admin.get(route)["offline"]) == ({"enabled": True}, True)


def test_only_changes_are_audited(admin, route, unique_name):
    for enabled in (False, True, True):
        admin.request("PUT", f"{route}/offline", json={"enabled": enabled, "reason": "Season."})
    (entry,) = admin.get("/v1/audit", model=unique_name, action="offline_set")["items"]
    change = entry["before"], entry["after"], entry["reason"]
    assert change == ({"offline": False}, {"offline": True}, "Season.")


def test_new_model_does_not_inherit_the_setting(admin, route, new_model, unique_name):
    admin.request("PUT", f"{route}/offline", json={"enabled": True})
    admin.request("DELETE", route, params={"serving": True})
    new_model(unique_name)
    assert admin.get(route)["offline"] is False


def test_unknown_model_is_not_created(admin, unique_name):
    response = admin.http.put(f"/v1/models/{unique_name}/offline", json={"enabled": True})
    assert (response.status_code, response.json()["code"]) == (404, "model_not_found")
