"""`--crs` on the commands that upload tables with projected coordinates."""

import pytest

from benchmarks.harness import simulated

OPTIONS = "projected.csv --signal absorbance --crs EPSG:32632 --json"


@pytest.fixture(autouse=True)
def projected_table(working_directory):
    """A table whose projected coordinates are at 9 degrees east, 48 degrees north."""
    simulated.make_soil_table().with_columns(x=500_000, y=5_316_300).write_csv("projected.csv")


def test_dataset_gets_positions(soilcal):
    dataset_id = soilcal(f"datasets upload {OPTIONS}").json["id"]
    columns = soilcal(f"datasets samples {dataset_id} --json").json[0]["columns"]
    assert [float(columns[name]) for name in ("longitude", "latitude")] == pytest.approx([9, 48])


def test_batch_gets_positions(soilcal, model):
    result = soilcal(f"predict {model} {OPTIONS} --batch").json["results"][0]
    assert [result["longitude"], result["latitude"]] == pytest.approx([9, 48])
