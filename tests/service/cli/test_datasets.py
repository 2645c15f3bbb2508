from pathlib import Path

import pytest

from benchmarks.harness import simulated


@pytest.fixture
def derived_id(soilcal):
    """The id of a dataset derived by uploading, adding pH values, filtering and correcting."""
    uploaded = soilcal("datasets upload library.csv --signal absorbance --unit SOC=% --json").json
    Path("ph.csv").write_text("id,pH\nS000,5\nS001,6\nS002,7\nS003,8")
    extended = soilcal(f"datasets add-values {uploaded['id']} ph.csv --lab-method pH=water --json")
    edits = "--where pH=..7 --where id!=S000 --correct S001:pH=6.5 --reason Typo"
    return soilcal(f"datasets derive {extended.json['id']} {edits} --json").json["id"]


def test_derived_dataset_has_the_filtered_corrected_values(soilcal, derived_id):
    samples = soilcal(f"datasets samples {derived_id} --json").json
    assert {row["id"]: row["values"]["pH"] for row in samples} == {"S001": 6.5, "S002": 7}
    assert samples[1]["values"]["SOC"] == simulated.make_soil_table()["SOC"][2]


def test_derived_dataset_is_listed(soilcal, derived_id):
    assert derived_id in "".join(soilcal("datasets list").out.split())


def test_export_has_unit_and_method_columns(soilcal, derived_id):
    assert soilcal(f"datasets export {derived_id} -o out.csv").code == 0
    assert Path("out.csv").read_text().startswith("sample_id,SOC,SOC_unit,clay,pH,pH_method,")


def test_excluding_a_sample_requires_a_reason(soilcal, dataset):
    assert "reason" in soilcal(f"datasets derive {dataset} --exclude S001").err


def test_two_conditions_on_one_column_are_rejected(soilcal):
    for condition in ("id!=S001", "id=S001"):
        result = soilcal(f"datasets derive any --where id!=S000 --where {condition}")
        assert result.code == 2 and "once" in result.err
