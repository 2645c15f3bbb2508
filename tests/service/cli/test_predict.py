import json
from pathlib import Path

import polars as pl
import pytest

from benchmarks.harness import simulated


@pytest.fixture
def api_values(admin, model):
    """The API's predictions for the samples in new.csv."""
    body = simulated.make_json_samples(simulated.make_soil_table(3, 1))
    return simulated.get_predicted_values(admin.post(f"/v1/models/{model}/predict", body))


def test_json_output_matches_the_api(soilcal, model, api_values):
    response = soilcal(f"predict {model} new.csv --signal absorbance --json").json
    assert simulated.get_predicted_values(response) == pytest.approx(api_values)


def test_csv_output_matches_the_api(soilcal, model, api_values):
    soilcal(f"predict {model} new.csv --signal absorbance --json -o out.csv")
    assert pl.read_csv("out.csv")["SOC"].to_list() == [round(value, 3) for value in api_values]


def test_table_output_matches_the_api(soilcal, model, api_values):
    table = soilcal(f"predict {model} new.csv --signal absorbance").out
    assert all(f"{value:.3f}" in table for value in api_values)


def test_existing_output_file_is_not_overwritten(soilcal, model):
    original = Path("new.csv").read_bytes()
    assert soilcal(f"predict {model} new.csv --signal absorbance -o new.csv").code == 2
    assert Path("new.csv").read_bytes() == original


def test_batch_averages_scans_with_the_same_id(soilcal, model, api_values):
    pl.concat([pl.read_csv("new.csv")] * 2).write_csv("twice.csv")
    assert soilcal(f"predict {model} twice.csv --signal absorbance --batch -o out.csv").code == 0
    assert pl.read_csv("out.csv")["SOC"].to_list() == [round(value, 3) for value in api_values]


def test_invalid_row_gives_exit_code_3_without_failing_other_rows(soilcal, model):
    pl.read_csv("new.csv").with_columns(pl.Series("1400", [0.45, 1e31, 0.45])).write_csv("bad.csv")
    output = soilcal(f"predict {model} bad.csv --signal absorbance --json")
    statuses = [result["status"] for result in json.loads(output.out)["results"]]
    assert output.code == 3 and [status == "invalid" for status in statuses] == [False, True, False]
