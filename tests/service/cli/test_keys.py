import pytest


def test_keys_are_listed_oldest_first(soilcal):
    for client in ("lims", "field-app"):
        soilcal(f"keys create {client}")
    assert [line.split()[-1] for line in soilcal("keys list").out.splitlines()] == [
        "lims",
        "field-app",
    ]


def test_revoked_key_is_listed_as_revoked(soilcal):
    soilcal("keys create lims")
    soilcal(f"keys revoke {soilcal('keys list').out.split()[0]}")
    assert "revoked" in soilcal("keys list").out


@pytest.mark.parametrize("field", ["label", "reason"])
def test_text_that_the_api_rejects_is_rejected(soilcal, admin, field):
    text = "x" * 1001
    response = admin.http.post("/v1/keys", json={"client": "lims", "role": "predict", field: text})

    result = soilcal(f"keys create lims --{field} {text}")

    assert response.status_code == 422
    assert result.code == 1 and field in result.err and soilcal("keys list").out == ""
