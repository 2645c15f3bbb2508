"""Which rows are one sample, which layer a row is in, and which sample a query refers to."""

from itertools import permutations

import numpy as np
import pytest

from soilcal.core.errors import InputError
from soilcal.formats.identity import group_samples, match_samples
from soilcal.formats.tables.metadata.dates import SamplingDate
from soilcal.formats.tables.metadata.layers import Layer, read_layers, select_layer
from soilcal.formats.tables.metadata.sample_keys import SampleKey, read_sample_keys


def read_keys(columns):
    return read_sample_keys(columns, len(next(iter(columns.values()))))


def group_rows(columns):
    keys = read_keys(columns)
    return group_samples(["S1"] * len(keys), keys)


def match_rows(sample_columns, query_columns):
    keys, query_keys = read_keys(sample_columns), read_keys(query_columns)
    return match_samples(["S1"] * len(keys), keys, ["S1"] * len(query_keys), query_keys)


@pytest.mark.parametrize(
    "columns",
    [
        {"sampling_date": ["2022-04-01", "2027-04-01"]},
        {"Date sampled": ["04/01/2027", "01/04/2027"]},
        {"date": ["1.4.2022", "2.4.2022"]},
        {"year": [2022, 2027]},
        {"layer": ["A", "B"]},
        {"Layer": ["1", "2"]},
        {"horizon": ["Ap", "2Bt"]},
        {"Depth": ["0-10", "10-30"]},
        {"depth_cm": ["10", "40"]},
        {"depth_top_cm": [0, 0], "depth_bottom_cm": [10, 30]},
        {"lon": ["9.5", "9.5"], "lat": ["48.1", "48.54"]},
        {"lon": ["9.5", "9.5"], "lat": ["48.1", "48.1006"]},
        {"x": ["500000", "549000"], "y": ["5300000", "5300000"]},
    ],
    ids=str,
)
def test_rows_that_differ_in_a_stated_detail_are_separate_samples(columns):
    assert group_rows(columns) == [[0], [1]]


@pytest.mark.parametrize(
    "columns",
    [
        {"sampled_at": ["2027-04-01T08:15:00Z", "2027-04-01 17:40"]},
        {"sampling_date": ["2027-04-13", "13/04/2027"]},
        {"sampling_date": ["2027", "2027-04-13"]},
        {"sampling_date": ["2027-04-01", "NA"]},
        {"sampling_date": ["2027-04-01"] * 2, "date": ["2027-05-01", "2027-05-02"]},
        {"scan_date": ["2027-04-01", "2027-05-01"]},
        {"layer": ["A", "a"]},
        {"layer": ["A", ""], "year": ["", "2027"]},
        {"depth": ["0-0.3 m", "0 - 30 cm"]},
        {"depth_to_bedrock": ["80", "85"]},
        {"lon": ["9.5", "9.5002"], "lat": ["48.1", "48.1002"]},
        {"lon": ["179.9999", "-179.9999"], "lat": ["-16.8", "-16.8"]},
        {"lon": ["9.5", "0"], "lat": ["48.1", "0"]},
        {"x": ["500000", "500020"], "y": ["5300000", "5300010"]},
        {"X": ["1", "2"], "y": ["2.5", "2.5"]},
    ],
    ids=str,
)
def test_repeat_scans_are_one_sample(columns):
    assert group_rows(columns) == [[0, 1]]


def test_row_that_fits_two_samples_joins_neither_in_any_order():
    for years in permutations(["2022", "2027", ""]):
        assert group_rows({"year": years}) == [[0], [1], [2]]


def test_transect_under_one_id_is_not_chained_into_one_sample():
    east = 500_000 + 30 * np.arange(100)
    samples = group_rows({"x": east.tolist(), "y": [5_300_000] * 100})
    assert [np.ptp(east[rows]) for rows in samples] == [30] * 50


def test_grouping_equals_pairwise_comparison():
    def are_compatible(first, second):
        return all(None in pair or pair[0] == pair[1] for pair in zip(first, second, strict=True))

    random = np.random.default_rng(0)
    for _ in range(300):
        rows = [tuple(row) for row in random.choice([None, None, 1, 2], (5, 3))]
        neighbours = {
            row: [candidate for candidate in rows if are_compatible(row, candidate)] for row in rows
        }
        unambiguous = {
            row
            for row, compatible_rows in neighbours.items()
            if all(
                are_compatible(first, second)
                for first in compatible_rows
                for second in compatible_rows
            )
        }
        expected = {
            tuple(
                index
                for index, candidate in enumerate(rows)
                if candidate == row
                or ({row, candidate} <= unambiguous and are_compatible(row, candidate))
            )
            for row in rows
        }
        keys = [SampleKey(Layer(top, bottom), SamplingDate(year)) for top, bottom, year in rows]
        assert set(map(tuple, group_samples(["S1"] * 5, keys))) == expected


def test_query_matches_the_sample_whose_details_it_states():
    matches = match_rows(
        {"sampling_date": ["2022-04-01", "2027-04-01", "2027-04-01"]},
        {"year": ["2027", "2022", "", "2030"]},
    )
    assert (matches.rows, matches.ambiguous, matches.conflicting) == ({0: [1, 2], 1: [0]}, [2], [3])


def test_query_prefers_the_sample_that_confirms_its_details():
    assert match_rows({"layer": ["A", "B", ""]}, {"horizon": ["B"]}).rows == {0: [1]}


def test_date_of_an_analysis_does_not_prevent_a_match():
    assert match_rows({"sampling_date": ["2027-04-01"]}, {"Date": ["2027-05-20"]}).rows == {0: [0]}


def test_year_selects_among_samples_with_a_date_column():
    assert match_rows({"date": ["2022-04-01", "2027-04-01"]}, {"year": ["2027"]}).rows == {0: [1]}


def test_later_surveys_value_does_not_match_an_earlier_sample():
    assert match_rows({"date": ["2022-04-01"]}, {"date": ["2027-04-01"]}).conflicting == [0]


def test_archived_sample_matches_despite_the_date_of_its_scan():
    assert match_rows({"date": ["2027-04-01"]}, {"sampling_date": ["2005-04-01"]}).rows == {0: [0]}


def test_date_column_that_holds_sampling_dates_selects_the_sample():
    dates = ["2022-04-01", "2027-04-01"]
    assert match_rows({"sampling_date": dates}, {"Date": dates[::-1]}).rows == {0: [1], 1: [0]}


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"Depth (in)": ["0-6"]}, "0-15.24 cm"),
        ({"depth": ["0-6"]}, "0-6"),
        ({"layer": ["0-30 cm"]}, "0-30 cm"),
        ({"layer": [2.0]}, "2"),
        ({"horizon": ["Ap"], "upper_cm": ["0"], "lower_cm": ["18"]}, "Ap 0-18 cm"),
        ({"layer.upper.depth_usda_cm": ["0"], "layer.lower.depth_usda_cm": ["20"]}, "0-20 cm"),
    ],
)
def test_layer_is_read_from_its_columns(columns, expected):
    assert str(read_layers(columns, 1)[0]) == expected


@pytest.mark.parametrize("requested", ["B", "b", "10-30", "0.1-0.3 m", "B 10-30 cm", (10, 30)])
def test_layer_is_selected_by_label_or_depth(requested):
    layers = read_layers({"layer": ["A", "B", ""], "depth_cm": ["0-10", "10-30", ""]}, 3)
    assert select_layer(layers, requested).tolist() == [False, True, False]


def test_range_selects_the_point_depths_inside_it():
    layers = read_layers({"depth_cm": ["4.8", "5.3", "40"]}, 3)
    assert select_layer(layers, "0-10").tolist() == [True, True, False]


@pytest.mark.parametrize("requested", [None, "C"])
def test_rows_of_several_layers_require_one_of_them(requested):
    with pytest.raises(InputError, match="one of: A, B") as error:
        select_layer(read_layers({"layer": ["A", "B"]}, 2), requested)
    assert error.value.code == "layer_required"
