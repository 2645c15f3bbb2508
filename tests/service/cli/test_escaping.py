import csv
from pathlib import Path

import polars as pl
import pytest

from benchmarks.harness import simulated

FAST_RECIPE = "--regress plsr:components=2 --validation kfold:folds=3"
UNSAFE_TEXT = "[red]A[/x]:smile:\x1b]title\x07\x9b2J\u202e"


@pytest.fixture
def calibrate_command(working_directory):
    """A command, up to its closing quote, that calibrates a property named `UNSAFE_TEXT`."""
    ids = pl.Series("sample_id", [f"={UNSAFE_TEXT}{row}" for row in range(40)])
    table = simulated.make_soil_table().with_columns(ids).rename({"SOC": UNSAFE_TEXT})
    table.write_csv("unsafe.csv")
    options = f"--signal absorbance --model cli-text {FAST_RECIPE}"
    return f"calibrate unsafe.csv {options} -t '{UNSAFE_TEXT}"


def test_terminal_output_escapes_markup_and_control_codes(soilcal, calibrate_command):
    for line in (
        f"{calibrate_command}'",
        f"{calibrate_command}?'",
        "predict cli-text unsafe.csv --signal absorbance",
        "models list",
        "models list cli-text",
    ):
        printed = "".join(soilcal(line)[1:])
        assert "[red]A[/x]:smile:\\x1b" in printed
        assert not set(printed) & set("\x1b\x07\x9b\u202e")


def test_json_output_is_ascii(soilcal, calibrate_command):
    soilcal(f"{calibrate_command}'")
    output = soilcal("predict cli-text unsafe.csv --signal absorbance --json").out
    assert "u202e" in output and output.isascii()


def test_csv_output_escapes_formulas(soilcal, calibrate_command):
    soilcal(f"{calibrate_command}'")
    soilcal("predict cli-text unsafe.csv --signal absorbance -o out.csv")
    rows = list(csv.reader(Path("out.csv").read_text().split("\n")[:-1]))
    assert len(rows) == 41 and not any(row[0].startswith("=") for row in rows)
