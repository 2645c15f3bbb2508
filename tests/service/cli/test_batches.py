import json
from pathlib import Path

import polars as pl
import pytest

from benchmarks.harness import simulated


@pytest.fixture
def batch_response(soilcal, model):
    """The results of a batch named Typed, in which one sample id contains a comma."""
    ids = pl.Series(["typed-1", "typed,2"])
    simulated.make_soil_table()[[20, 20]].with_columns(sample_id=ids).write_csv("two.csv")
    return soilcal(f"predict {model} two.csv --signal absorbance --batch --name Typed --json").json


def test_batch_is_found_by_name(soilcal, batch_response):
    assert batch_response["batch"] in soilcal("batches list typed").out


def test_export_lists_the_omitted_samples(soilcal, batch_response):
    output = soilcal(f"batches export {batch_response['batch']} --format senaite").out
    assert "typed,2" in output and "comma" in output


def test_export_file_is_named_after_the_batch(soilcal, batch_response):
    batch_id = batch_response["batch"]
    reported = batch_response["results"][0]["predictions"]["SOC"]["reported"]
    soilcal(f"batches export {batch_id} --format senaite")
    assert f"typed-1,{reported}," in Path(f"batch-Typed-{batch_id}-senaite.csv").read_text()


def test_report_names_the_laboratory(soilcal, batch_response):
    options = "--format report --lab-name Acme -o report.html --json"
    summary = soilcal(f"batches export {batch_response['batch']} {options}").json
    assert summary["held_back"] == [] and "Acme" in Path("report.html").read_text()


def test_results_continue_from_the_printed_cursor(soilcal, batch_response):
    cursor = soilcal("batches results --limit 1").out.split()[-1]
    expected = soilcal("batches results --limit 2 --json").json["items"][1:]
    assert soilcal(f"batches results --limit 1 --cursor {cursor} --json").json["items"] == expected


def test_results_are_saved_as_geojson(soilcal, batch_response):
    summary = soilcal("batches results --limit 1 -o new.geojson --json").json
    collection = json.loads(Path("new.geojson").read_text())
    assert (len(collection["features"]), collection["next_cursor"]) == (1, summary["next_cursor"])
