"""A missing-value code is discarded only where the property cannot have that value."""

import numpy as np
import pytest

from soilcal.core.dataset import Column
from soilcal.core.property_names import is_signed
from soilcal.core.valid_ranges import find_impossible_values
from soilcal.quality.value_pairs import PropertySpec, build_pairs
from tests.support.files import get_case_file

SMALL = [1.2, 0.8, 2.5, 3.1, 1.9, 0.4]
MEDIUM = [9.5, 19.0, 6.1, 24.0, 22.9, 9.7]
LARGE = [2100, 5400, 3300, 8100, 12500, 4700]
CARBON_ISOTOPES = [-24.8, -25.2, -24.2, -26.5, -23.4, -27.8]

POSSIBLE = [
    ("d13C", None, CARBON_ISOTOPES, [-9, -1]),
    ("δ¹⁵N", "‰", SMALL, [-1, -1, -9]),
    ("Δ14C", None, MEDIUM, [-99, -88, 99]),
    ("P", "mg/kg", SMALL, [99, 99.9, 888, 999]),
    ("P (Olsen)", None, SMALL, [99]),
    ("sand", "%", SMALL, [99]),
    ("sand", None, MEDIUM, [99]),
    ("CaCO3", None, SMALL, [99]),
    ("OM", "%", SMALL, [99]),
    ("SOC", "g/kg", SMALL, [99]),
    ("Ca", "mg/kg", LARGE, [9999, 8888]),
    ("SOC change", "t/ha", SMALL, [-2.4, -1, -9]),
    ("ΔSOC", "%", SMALL, [-1]),
    ("deltaSOC", "g/kg", SMALL, [-0.3]),
    ("pH change", None, SMALL, [-0.4, -1]),
    ("net N mineralisation", "mg/kg", MEDIUM, [-9]),
    ("Vorratsänderung", "t/ha", SMALL, [-2.4, -1]),
    ("unknown index", None, SMALL, [-1]),
]
IMPOSSIBLE = [
    ("d13C", None, CARBON_ISOTOPES, [-99, 99, -999]),
    ("P", "mg/kg", MEDIUM, [-1, -9, 9999]),
    ("P (Olsen)", None, MEDIUM, [-1]),
    ("sand", "%", MEDIUM, [999, -1]),
    ("SOC", "%", SMALL, [99]),
    ("SOC", None, SMALL, [99, 999]),
    ("SOC", "g/kg", MEDIUM, [999]),
    ("bulk density", "g/cm3", SMALL, [99]),
    ("SOC change", "t/ha", SMALL, [-999, 9999]),
    ("unknown index", None, MEDIUM, [-99, 999, -1, -1]),
]


def find_invalid_at_upload(name, unit, reference, candidates):
    values = np.array(reference + candidates, float)
    return values[find_impossible_values(values, name, unit)].tolist()


def find_invalid_later(name, unit, reference, candidates):
    values = np.array(candidates, float)
    column = Column(values=values, below_limit=np.zeros(len(values), bool), unit=unit)
    _, invalid = build_pairs(
        column, PropertySpec(name, unit, None, (min(reference), max(reference)))
    )
    return values[invalid].tolist()


@pytest.mark.parametrize("find_invalid", [find_invalid_at_upload, find_invalid_later])
@pytest.mark.parametrize(("name", "unit", "reference", "candidates"), POSSIBLE)
def test_possible_values_are_kept(find_invalid, name, unit, reference, candidates):
    assert find_invalid(name, unit, reference, candidates) == []


@pytest.mark.parametrize("find_invalid", [find_invalid_at_upload, find_invalid_later])
@pytest.mark.parametrize(("name", "unit", "reference", "candidates"), IMPOSSIBLE)
def test_impossible_codes_are_discarded(find_invalid, name, unit, reference, candidates):
    assert find_invalid(name, unit, reference, candidates) == candidates


def test_real_extremes_are_all_kept(make_dataset):
    dataset, warnings = make_dataset(get_case_file("real_extremes.csv"))
    columns = dataset.properties.values()
    assert [column.values[0] for column in columns] == [-9, -1, 99, -2.4]
    assert not any(np.isnan(column.values).any() for column in columns)
    assert "impossible_value" not in warnings


def test_kept_code_far_from_its_column_is_reported(make_dataset):
    rows = (f"s{row},{value},.1,.2" for row, value in enumerate([*MEDIUM, 999]))
    _, warnings = make_dataset("\n".join(["id,P (mg/kg),400,500", *rows]))
    assert "s6 (999)" in warnings["suspected_code"]


@pytest.mark.parametrize(
    "name", ["exchangeable Ca", "cation exchange capacity", "loss on ignition"]
)
def test_similar_names_of_amounts_are_not_signed(name):
    assert not is_signed(name)
