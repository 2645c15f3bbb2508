"""Scale checks when datasets are merged or extended, and linear cost in the column count."""

import itertools
import string
import sys

import numpy as np
import pytest

from soilcal.datasets.derivation import DatasetEdits, derive_from_parents
from soilcal.datasets.extension import NewSample, extend_dataset
from soilcal.datasets.lab_report import Measurement
from soilcal.datasets.summary import MAX_CORRELATED_PROPERTIES, summarize_dataset
from soilcal.formats.limits import Limits
from tests.support.files import assert_input_error

PERCENT = np.array([1.2, 0.8, 2.5, 3.1, 1.9, 0.4])


def make_table(header, values, prefix="s"):
    rows = (f"{prefix}{row},{value},.1,.2" for row, value in enumerate(values))
    return "\n".join([f"id,{header},400,500", *rows])


@pytest.fixture
def merge_as_percent(make_dataset):
    def merge_tables(first_header, first_values, second_values):
        parents = {
            "first": make_dataset(make_table(first_header, first_values, "a"))[0],
            "second": make_dataset(make_table("SOC", second_values, "b"))[0],
        }
        return derive_from_parents(parents, DatasetEdits(units={"SOC": "%"})).dataset.get_target(
            "SOC"
        )

    return merge_tables


@pytest.mark.parametrize(
    ("first_header", "first_factor", "second_factor"),
    [("SOC %", 1, 10), ("SOC", 1, 10), ("SOC", 10, 1), ("SOC g/kg", 10, 10), ("SOC g/kg", 10, 4)],
)
def test_merge_does_not_label_another_scale_as_percent(
    merge_as_percent, first_header, first_factor, second_factor
):
    with assert_input_error("unit_unclear", detail_part="SOC"):
        merge_as_percent(first_header, first_factor * PERCENT, second_factor * PERCENT)


def test_merge_labels_a_parent_on_the_declared_scale(merge_as_percent):
    column = merge_as_percent("SOC g/kg", 10 * PERCENT, PERCENT)
    assert (column.unit, column.values) == ("%", pytest.approx([*PERCENT, *PERCENT]))


def test_label_that_makes_values_impossible_is_rejected(make_dataset):
    dataset, _ = make_dataset(make_table("clay", [406, 413, 80, 250]))
    with assert_input_error("unit_doubtful"):
        derive_from_parents({"only": dataset}, DatasetEdits(units={"clay": "%"}))


def extend_with_outlier(dataset, calibrated_ranges, **options):
    spectrum = dataset.spectra.select_rows(np.array([0]))
    new_samples = [
        NewSample(
            sample_id,
            "batch",
            spectrum,
            [Measurement("SOC", value, False, "g/kg")],
            {},
            calibrated_ranges=calibrated_ranges,
        )
        for sample_id, value in (("ordinary", 40), ("mistyped", 250))
    ]
    extended, warnings = extend_dataset(dataset, new_samples, Limits(), **options)
    [warning] = [warning for warning in warnings if warning.code == "implausible_value"]
    assert warning.message.endswith("(1): mistyped (SOC 250).")
    return extended.get_target("SOC").format_cells()[len(dataset.ids) :]


def test_value_far_outside_the_calibrated_range_is_dropped(make_dataset):
    dataset, _ = make_dataset(make_table("SOC %", [*PERCENT, 45]))
    assert extend_with_outlier(dataset, {"SOC": (4, 31)}) == ["4"]


def test_non_target_property_is_checked_against_the_dataset(make_dataset):
    assert extend_with_outlier(make_dataset(make_table("SOC %", PERCENT))[0], {}) == ["4"]


def test_implausible_values_are_added_on_request(make_dataset):
    dataset, _ = make_dataset(make_table("SOC %", PERCENT))
    assert extend_with_outlier(dataset, {"SOC": (4, 31)}, include_implausible=True) == ["4", "25"]


def make_wide_table(property_count, prefix, with_bands=True):
    letters = itertools.product(string.ascii_lowercase, repeat=2)
    names = [f"{prefix}{first}{second}" for first, second in letters][:property_count]
    header = [f"{name},{name}_unit,{name}_method" for name in names]
    rows = [[f"s{row}", *[f"{row}.5,%,LOI"] * property_count] for row in range(4)]
    lines = [["id", *header, *["400,500"] * with_bands]]
    lines += [row + [".1,.2"] * with_bands for row in rows]
    return "\n".join(map(",".join, lines))


def test_only_the_first_properties_are_correlated(make_dataset):
    summary = summarize_dataset(
        make_dataset(make_wide_table(MAX_CORRELATED_PROPERTIES + 1, "prop"))[0]
    )
    expected = list(summary.properties)[:-1]
    assert list(summary.correlations) == list(summary.band_correlations) == expected
    assert summary.correlations["propaa"] == dict.fromkeys(expected, 1)


def test_work_is_linear_in_the_number_of_columns(make_dataset):
    def count_executed_lines(property_count, prefix):
        tables = (
            make_wide_table(property_count, prefix),
            make_wide_table(property_count, prefix.upper()),
        )
        references = make_wide_table(property_count, f"other{prefix}", with_bands=False)
        line_count = 0

        def count_line(frame, event, argument):
            nonlocal line_count
            line_count += 1
            return count_line

        previous_tracer = sys.gettrace()
        sys.settrace(
            lambda frame, *_: count_line if "soilcal/" in frame.f_code.co_filename else None
        )
        try:
            first, second = (make_dataset(table, references=references)[0] for table in tables)
            units = {name.title(): "g/kg" for name in first.numbers}
            derive_from_parents({"first": first, "second": second}, DatasetEdits(units=units))
        finally:
            sys.settrace(previous_tracer)
        return line_count

    assert count_executed_lines(200, "wide") < 4.1 * count_executed_lines(50, "thin")
