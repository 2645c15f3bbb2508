import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression

from benchmarks.harness.simulated import (
    get_predicted_values,
    make_csv_form,
    make_json_samples,
    make_soil_table,
)

NEW_SAMPLES = make_soil_table(6, seed=5)


@pytest.fixture
def predict_path(model):
    return f"/v1/models/{model}/predict"


def test_every_input_format_matches_sklearn_plsr(admin, predict_path):
    oracle = PLSRegression(2, scale=False).fit(
        make_soil_table()[:, 3:].to_numpy(), make_soil_table()["SOC"]
    )
    responses = [
        admin.post(predict_path, make_json_samples(NEW_SAMPLES)),
        admin.post(predict_path, make_json_samples(NEW_SAMPLES[NEW_SAMPLES.columns[::-1]])),
        admin.request("POST", predict_path, **make_csv_form(NEW_SAMPLES)).json(),
    ]
    for response in responses:
        np.testing.assert_allclose(
            get_predicted_values(response), oracle.predict(NEW_SAMPLES[:, 3:].to_numpy())
        )
        assert [result["id"] for result in response["results"]] == NEW_SAMPLES[
            "sample_id"
        ].to_list()


def test_invalid_row_does_not_affect_other_rows(admin, predict_path):
    body = make_json_samples(NEW_SAMPLES[:4])
    body["samples"][0]["spectrum"][7] = None
    body["samples"][1]["spectrum"].pop()
    body["samples"][2]["spectrum"][7] = 1e31

    response = admin.post(predict_path, body)

    assert [result["status"] for result in response["results"][:3]] == ["invalid"] * 3
    assert response["results"][1]["reasons"][0]["code"] == "length_mismatch"
    expected = get_predicted_values(admin.post(predict_path, make_json_samples(NEW_SAMPLES[3:4])))
    assert get_predicted_values(response) == pytest.approx([None, None, None, *expected])


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"signal": None}, 422),
        ({"colour": "red"}, 422),
        ({"wavelengths": [400, 410]}, 422),
        ({"wavelengths": [1000, 1000]}, 422),
        ({"samples": [{"id": "A", "spectrum": []}] * 1001}, 413),
    ],
)
def test_invalid_request_is_rejected(admin, predict_path, changes, status):
    assert (
        admin.http.post(predict_path, json=make_json_samples(NEW_SAMPLES) | changes).status_code
        == status
    )
