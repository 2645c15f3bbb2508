"""Laboratory values keep their name, unit and method, and impossible ones are never used."""

import numpy as np
import pytest

from soilcal.core.dataset import Column
from soilcal.core.units import format_header, get_conversion_factor, split_header
from soilcal.core.valid_ranges import find_impossible_values, get_valid_range
from soilcal.datasets.lab_methods import expand_method_columns
from soilcal.datasets.options import ValueOptions
from soilcal.datasets.references import add_references
from soilcal.formats.tables.table import read_table
from soilcal.formats.writers.wide_csv import write_dataset_csv
from tests.support.files import assert_input_error, get_case_file

CARBON = ["1.2", "0.8", "2.5", "3.1", "1.9", "0.4"]


def make_table(header, cells, prefix="s", bands=True):
    rows = (f"{prefix}{n},{cell}" + ",.1,.2" * bands for n, cell in enumerate(cells))
    return "\n".join([f"id,{header}" + ",400,500" * bands, *rows])


@pytest.fixture
def add_table(make_upload):
    return lambda dataset, added, **options: add_references(
        dataset, read_table(make_upload(added)), ValueOptions(**options)
    )


@pytest.mark.parametrize(
    ("header", "name", "unit"),
    [
        ("Clay %", "Clay", "%"),
        ("% clay", "clay", "%"),
        ("clay_pct", "clay", "%"),
        ("SOC (g kg-1)", "SOC", "g/kg"),
        ("SOC g·kg⁻¹", "SOC", "g/kg"),
        ("P mg/kg", "P", "mg/kg"),
        ("P (Olsen, mg/kg)", "P (Olsen)", "mg/kg"),
        ("CEC (cmol(+)/kg)", "CEC", "cmol(+)/kg"),
        ("CEC [cmolc kg-1]", "CEC", "cmol(+)/kg"),
        ("BD (Mg m-3)", "BD", "Mg/m3"),
        ("SOC..g.kg.", "SOC", "g/kg"),
        ("P_mgkg", "P", "mg/kg"),
        ("SOC (g C kg-1 dry soil)", "SOC", "g/kg"),
        ("Clay / %", "Clay", "%"),
        ("Clay (%, <2 µm)", "Clay (<2 µm)", "%"),
        ("OM (%) LOI", "OM LOI", "%"),
        ("oc_usda.c729_w.pct", "oc_usda.c729_w.pct", "%"),
        *((name, name, None) for name in ("pH (H2O)", "Ca++", "C/N", "K_Mg", "ratio (Mg/K)")),
    ],
)
def test_header_is_split_into_name_and_unit(header, name, unit):
    assert split_header(header) == (name, unit)
    assert format_header(header, unit) == header


def test_units_convert_within_a_dimension():
    assert get_conversion_factor("SOC", "g kg-1", "%") == 0.1
    assert get_conversion_factor("CEC", "meq/100g", "mmolc/kg") == 10


def test_units_of_different_dimensions_are_rejected():
    with assert_input_error("unit_conflict", detail_part="cmol/kg"):
        get_conversion_factor("K", "cmol/kg", "mg/kg")


def test_row_of_units_is_read(make_dataset):
    dataset, warnings = make_dataset(
        "id,SOC,400,500\n,g kg-1,nm,nm\na,12,.1,.2", references="id,pH,P\nunit,-,[mg/kg]\na,6,30"
    )
    units = {name: column.unit for name, column in dataset.properties.items()}
    assert (dataset.ids, units, warnings) == (["a"], {"SOC": "g/kg", "pH": None, "P": "mg/kg"}, {})


LAB_SHEETS = {
    "rows below": "id,SOC,pH\nMethod,LOI,\nUnit,%,-\nLOR,0.1,0.1\na,1.5,6\nb,2,7",
    "ids beside units": ",SOC,pH\nSample ID,%,\nMethod,LOI,\na,1.5,6\nb,2,7",
    "letterhead": "Report 12,,,\nClient,Acme,Ltd,\nid,SOC %,SOC_method,pH\na,1.5,LOI,6\nb,2,LOI,7",
    "column of units": "id,SOC,Unit,Method,pH,Method\na,1.5,%,LOI,6,\nb,20,g/kg,LOI,7,",
    "units twice": "id,SOC (%),SOC_unit,SOC_method,pH\na,1.5,,LOI,6\nb,20,g/kg,LOI,7",
    "percent cells": "id,SOC,SOC method,pH\na,1.5%,LOI,6\nb,2%,LOI,7",
    "row per result": "id,Analyte,Result,Unit,Method,LOQ\n"
    "a,SOC,1.5,%,LOI,0.1\na,pH,6,,,1\nb,pH,7,,,1\nb,SOC,20,g/kg,LOI,1",
}


@pytest.mark.parametrize("sheet", LAB_SHEETS)
def test_lab_sheet_layouts_give_the_same_columns(make_dataset, sheet):
    dataset, warnings = make_dataset("id,400,500\na,.1,.2\nb,.3,.4", references=LAB_SHEETS[sheet])
    columns = {
        name: (column.format_cells(), column.unit, column.method)
        for name, column in dataset.properties.items()
    }
    assert columns == {"SOC": (["1.5", "2"], "%", "LOI"), "pH": (["6", "7"], None, None)}
    assert (warnings, dataset.texts) == ({}, {})


@pytest.mark.parametrize(("first", "value"), [("1", "1"), ("", "")])
def test_data_row_with_a_unit_cell_is_not_a_unit_row(make_dataset, first, value):
    added = f"id,SOC,SOC_unit\na,{first},%\nb,20,g/kg"
    dataset, _ = make_dataset("id,400,500\na,.1,.2\nb,.3,.4", references=added)
    assert dataset.get_target("SOC (%)").format_cells() == [value, "2"]


def test_one_property_under_several_headers_is_one_column(make_dataset, add_table):
    files = (
        make_table("clay (%)", [20, ""], "a"),
        make_table("Clay", [30], "b"),
        make_table("CLAY g/kg", [405], "c"),
    )
    dataset, _ = add_table(make_dataset(*files)[0], "id,clay (g/kg)\na1,123")
    assert list(dataset.numbers) == ["clay"]
    assert dataset.get_target("Clay (%)").format_cells() == ["20", "12.3", "30", "40.5"]


def test_overlapping_columns_of_one_table_are_not_merged(make_dataset):
    dataset, _ = make_dataset("id,K (mg/kg),K (%),400,500\na,120,3,.1,.2")
    assert list(dataset.properties) == ["K (mg/kg)", "K (%)"]


def test_values_on_another_scale_need_a_unit(make_dataset, add_table):
    dataset, _ = make_dataset(make_table("SOC %", CARBON + [""] * 6))
    added = make_table("SOC", [""] * 6 + [12, 8, 25, 31, 19, 4], bands=False)
    with assert_input_error("unit_unclear"):
        add_table(dataset, added)
    assert (
        add_table(dataset, added, units={"SOC": "g/kg"})[0].get_target("SOC").format_cells()
        == CARBON * 2
    )


@pytest.fixture
def export_sample(make_dataset):
    def write_sample_csv(cell, prefix, unit, method="LOI"):
        dataset, _ = make_dataset(
            make_table("SOC", [cell], prefix), units={"SOC": unit}, methods={"SOC": method}
        )
        return b"".join(write_dataset_csv(expand_method_columns(dataset)))

    return write_sample_csv


def test_combined_exports_keep_their_declarations(make_dataset, export_sample):
    dataset, _ = make_dataset(export_sample(2, "a", "%"), export_sample(">30", "b", "g/kg"))
    column = dataset.get_target("SOC")
    assert (column.format_cells(), column.unit, column.method) == (["2", ">3"], "%", "LOI")


def test_export_keeps_an_unknown_unit(make_dataset, export_sample):
    assert make_dataset(export_sample(2, "a", "points"))[0].get_target("SOC").unit == "points"


def test_exports_in_incompatible_units_are_rejected(make_dataset, export_sample):
    with assert_input_error("unit_conflict"):
        make_dataset(export_sample(2, "a", "%"), export_sample(3, "b", "t/ha"))


def test_exports_by_different_methods_are_rejected(make_dataset, export_sample):
    with assert_input_error("method_conflict"):
        make_dataset(export_sample(2, "a", "%"), export_sample(3, "b", "%", "Dumas"))


def test_added_values_by_another_method_require_mix_methods(make_dataset, add_table):
    dataset, _ = make_dataset(get_case_file("method_library.csv"), methods={"SOC": "Walkley-Black"})
    added, methods = get_case_file("method_later_values.csv"), {"SOC": "dry combustion"}
    with assert_input_error("method_conflict", detail_part="Walkley-Black, dry combustion"):
        add_table(dataset, added, methods=methods)
    mixed, _ = add_table(dataset, added, methods=methods, mix_methods=True)
    assert mixed.get_target("SOC").method == "Walkley-Black + dry combustion"
    assert mixed.texts["SOC_method"] == ["Walkley-Black"] * 6 + ["dry combustion"] * 6


def test_added_values_inherit_the_datasets_method(make_dataset, add_table):
    dataset, _ = make_dataset(get_case_file("method_library.csv"), methods={"SOC": "Walkley-Black"})
    added = get_case_file("method_later_values.csv")
    for methods in ({}, {"soc": "walkley black"}):
        assert (
            add_table(dataset, added, methods=methods)[0].get_target("SOC").method
            == "Walkley-Black"
        )


def test_added_method_does_not_label_earlier_values(make_dataset, add_table):
    added, methods = get_case_file("method_later_values.csv"), {"SOC": "dry combustion"}
    unstated, _ = add_table(
        make_dataset(get_case_file("method_library.csv"))[0], added, methods=methods
    )
    assert unstated.get_target("SOC").method == "dry combustion + not stated"


@pytest.mark.parametrize("header", ["SOC (%)", "SOC", "Ciso"])
@pytest.mark.parametrize("code", [-1, -9, -99, -999.9, -32768, 9999, 99999.9, 1e30, 999])
def test_missing_value_code_becomes_missing(make_dataset, header, code):
    dataset, warnings = make_dataset(make_table(header, [*CARBON, code, code]))
    assert dataset.numbers[split_header(header)[0]].format_cells() == [*CARBON, "", ""]
    assert "s6" in warnings["impossible_value"]


@pytest.mark.parametrize(
    ("name", "unit", "values", "expected"),
    [
        ("SOC", "%", [1, 2, 740, -0.2, 3], [740, -0.2]),
        ("clay", None, [20, 35, 740, 8, 50], [740]),
        ("SOC", None, [1.2, 0.8, 740, 2.5, 3.1], [740]),
        ("SOC", None, [12, 8, 420, 25, 31], []),
        ("CaCO3", None, [0, 1, 420, 2, 0], []),
        ("P", None, [1.5, -2, 4.2, -3, -4, 8.1], [-2, -3, -4]),
        ("clay", None, [20, 35, 120, 80, 50], []),
        ("pH (H2O)", None, [6, 7, 65], [65]),
        ("sand", "%", [20, 45, 60, 80, 90, 99], []),
        ("moisture", "%", [40, 60, 250], []),
        ("d13C", None, [-26, -24.5, -12, -9, -20, -999], [-999]),
        ("change", "%", [-1, -3.5, 2, -0.4, -2.2], []),
    ],
)
def test_impossible_values_are_detected(name, unit, values, expected):
    values = np.array(values, float)
    assert values[find_impossible_values(values, name, unit)].tolist() == expected


def test_ranges_follow_the_unit():
    assert [get_valid_range("x", unit)[1] for unit in ("%", "g/kg", "t/ha")] == [100, 1000, np.inf]


def test_stored_impossible_values_are_masked(make_dataset):
    dataset, _ = make_dataset(make_table("SOC", [1, 2, 3]))
    stored = Column(values=np.array([1, -99, 740.0]), below_limit=np.zeros(3, bool), unit="%")
    released = dataset.copy_with(numbers={"SOC": stored})
    assert (
        released.get_target("SOC").format_cells()
        == released.properties["SOC"].format_cells()
        == ["1", "", ""]
    )


def test_column_that_cannot_be_in_its_unit_is_rejected(make_dataset):
    with assert_input_error("unit_doubtful"):
        make_dataset(make_table("clay", [406, 413, 80, 250]), units={"clay": "%"})


@pytest.mark.parametrize("cell", ["(26.5)", "26.5-"])
def test_accounting_negatives_are_reported_as_unreadable(make_dataset, cell):
    dataset, warnings = make_dataset(make_table("d13C", [cell, cell]))
    assert (dataset.get_target("d13C").format_cells(), cell in warnings["unreadable_value"]) == (
        ["", ""],
        True,
    )


def test_detection_limit_cells_are_parsed(make_dataset):
    dataset, warnings = make_dataset(make_table("P", [1.5, ">2", "n.d.", "bdl", "<0.4", "NA"]))
    column = dataset.get_target("P")
    assert (column.format_cells(), column.upper_limit) == (["1.5", ">2", "", "<0.4", "<0.4", ""], 2)
    assert [warnings[code][-12:].split(": ")[-1] for code in ("not_detected", "limit_assumed")] == [
        "s2 (n.d.).",
        "s3 (bdl).",
    ]
