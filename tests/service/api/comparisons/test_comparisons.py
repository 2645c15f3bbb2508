import pytest

from benchmarks.harness.simulated import PLSR

ONE_COMPONENT = {"regress": {"method": "plsr", "components": 1}}


@pytest.fixture(scope="module")
def comparison_id(admin, dataset):
    request = {"dataset": dataset, "targets": ["SOC"], "recipes": [ONE_COMPONENT, PLSR]}
    return admin.wait_for_result(admin.post("/v1/comparisons", request))["comparison"]


def test_newest_comparison_is_listed_first(admin, comparison_id):
    assert admin.get("/v1/comparisons")["items"][0]["id"] == comparison_id


def test_registered_row_has_the_leaderboard_metrics(admin, comparison_id):
    path = f"/v1/comparisons/{comparison_id}"
    best_row = min(admin.get(path)["rows"], key=lambda row: row["rank"])

    job = admin.post(f"{path}/rows/{best_row['row']}/register", {"model": "winner"})
    admin.wait_for_result(job)

    validation = admin.get("/v1/models/winner/versions/1")["targets"]["SOC"]["validation"]
    assert validation["rmse"] == pytest.approx(best_row["validation"]["rmse"])
