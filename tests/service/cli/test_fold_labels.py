import polars as pl
import pytest

from benchmarks.harness import simulated


@pytest.mark.parametrize("command", ["calibrate --model by-location", "compare"])
def test_output_names_the_folds_that_were_used(soilcal, command):
    location = pl.Series("location", [f"g{row // 10}" for row in range(40)])
    simulated.make_soil_table().insert_column(1, location).write_csv("grouped.csv")
    options = "--signal absorbance -t SOC --regress plsr:components=2 --group-by location"

    result = soilcal(f"{command} grouped.csv {options} --validation kfold:folds=10")

    assert "4 folds by location" in result.out, result.err
    assert "folds=10" not in result.out and "10 random" not in result.out
