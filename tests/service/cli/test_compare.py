import pytest


@pytest.fixture
def leaderboard_lines(soilcal, dataset):
    recipes = "--regress plsr:components=1 --regress plsr:components=2 --regress pcr:components=90"
    return soilcal(f"compare --dataset {dataset} -t SOC {recipes}").out.splitlines()


def test_best_row_is_registered_with_its_recipe(soilcal, leaderboard_lines):
    best_line = next(line for line in leaderboard_lines if line.strip().startswith("1*"))
    _, row, label, rmse, *_ = best_line.split()
    comparison_id = leaderboard_lines[-1].split()[-3]

    version = soilcal(f"models register {comparison_id} {row} cli-best --json").json

    assert label == "plsr:components=2" and version["recipe"]["regress"]["components"] == 2
    assert version["targets"]["SOC"]["validation"]["rmse"] == pytest.approx(float(rmse), rel=0.01)


def test_failed_recipe_is_reported_as_typed(leaderboard_lines):
    assert any(line.startswith("pcr:components=90 failed") for line in leaderboard_lines)
