"""Typed job specs accept and reproduce the JSON that is stored in `jobs.spec`."""

import json
import sqlite3
import zipfile
from contextlib import closing

import pytest

from benchmarks.harness.servers import ROOT
from soilcal.prediction.predict import PredictionOptions
from worker.jobs.adaptation import AdaptationJobSpec
from worker.jobs.calibration import CalibrationJobSpec
from worker.jobs.handlers import JOB_HANDLERS
from worker.jobs.run import RunJobSpec
from worker.jobs.run_calibration import RunCalibrationJobSpec

CALIBRATION_FIT = {"model": "farm", "targets": ["SOC"], "seed": 0, "dataset": "cores"}
ADAPTATION_FIT = CALIBRATION_FIT | {"targets": None, "parent": {"model": "carbon", "version": 2}}


def is_subset(expected, actual):
    """Return whether `actual` equals `expected`, apart from added keys at any depth."""
    if isinstance(expected, dict):
        return all(
            key in actual and is_subset(value, actual[key]) for key, value in expected.items()
        )
    if isinstance(expected, list):
        return len(expected) == len(actual) and all(map(is_subset, expected, actual, strict=True))
    return expected == actual


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_specs_of_earlier_releases_keep_every_value(release, tmp_path):
    with zipfile.ZipFile(ROOT / "tests/compatibility/releases" / release / "home.zip") as archive:
        database_path = archive.extract("soilcal.db", tmp_path)
    with closing(sqlite3.connect(database_path)) as connection:
        rows = connection.execute("SELECT kind, spec FROM jobs").fetchall()

    assert len(rows) > 3
    for kind, spec_json in rows:
        spec = JOB_HANDLERS[kind].spec_type.model_validate(stored_spec := json.loads(spec_json))
        assert is_subset(stored_spec, spec.model_dump(mode="json")), kind


def test_run_without_a_model_has_no_prediction_options():
    fields = {"run": "run-id", "name": None, "chunks": 1}
    assert RunJobSpec(**fields).model_dump(mode="json") == fields


def test_prediction_options_round_trip_at_the_top_level():
    spec = RunJobSpec(run="run-id", chunks=1, options=PredictionOptions(0.8, model="carbon"))
    spec_json = spec.model_dump(mode="json")
    assert (spec_json["coverage"], spec_json["model"], "options" in spec_json) == (
        0.8,
        "carbon",
        False,
    )
    assert RunJobSpec.model_validate(spec_json) == spec


@pytest.mark.parametrize(
    ("fit", "expected_type"),
    [(CALIBRATION_FIT, CalibrationJobSpec), (ADAPTATION_FIT, AdaptationJobSpec)],
)
def test_run_calibration_fit_round_trips_without_defaults(fit, expected_type):
    fields = {"run": "run-id", "dataset": "cores", "radius": 10, "chunks": 1, "values": 20}
    spec = RunCalibrationJobSpec.model_validate(fields | {"model": "farm", "fit": fit})
    assert type(spec.fit) is expected_type
    assert spec.model_dump(mode="json")["fit"] == fit
