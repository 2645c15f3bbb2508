import numpy as np
import pytest

from soilcal.datasets import samples
from soilcal.datasets.derivation import DatasetEdits, derive_from_parents
from soilcal.datasets.extension import NewSample, extend_dataset
from soilcal.datasets.lab_report import Measurement
from soilcal.formats.limits import Limits
from tests.support.files import assert_input_error

NORTH_CSV = """id,site,depth,SOC (%),400,500,600,700
a,north,0-10,1,.1,.1,.1,.1
b,north,10-30,2,.2,.2,.2,.2
c,south,30-60,,.3,.3,.3,.3"""
SOUTH_CSV = "id,soc g/kg,pH,450,550,650,750\na,40,6,10,20,30,40\nd,12.3,7,50,50,50,50"


@pytest.fixture
def north_dataset(make_dataset):
    return make_dataset(NORTH_CSV, methods={"SOC": "LOI"})[0]


def derive_with_edits(parents, **edits):
    return derive_from_parents(parents, DatasetEdits(**edits))


def test_merge_converts_to_the_first_parent(north_dataset, make_dataset):
    south, _ = make_dataset(SOUTH_CSV, signal="reflectance_percent", methods={"soc": "LOI"})
    dataset, warnings, _ = derive_with_edits({"N": north_dataset, "S": south})
    assert dataset.ids == ["a", "b", "c", "a@S", "d"]
    assert dataset.spectra.grid.positions.tolist() == [500, 600, 700]
    assert dataset.spectra.values[3] == pytest.approx([0.15, 0.25, 0.35])
    carbon = dataset.get_target("SOC")
    assert (carbon.format_cells(), carbon.unit, carbon.method) == (
        ["1", "2", "", "4", "1.23"],
        "%",
        "LOI",
    )
    assert dataset.texts["source_dataset"] == list("NNNSS")
    assert "a@S" in {warning.code: warning.message for warning in warnings}["ids_renamed"]


def test_merge_of_two_methods_requires_mix_methods(north_dataset, make_dataset):
    parents = {
        "N": north_dataset,
        "S": make_dataset(SOUTH_CSV, signal="reflectance_percent", methods={"soc": "Dumas"})[0],
    }
    with assert_input_error("method_conflict", detail_part="LOI, Dumas"):
        derive_with_edits(parents)
    mixed = derive_with_edits(parents, mix_methods=True).dataset
    assert mixed.get_target("SOC").method == "LOI + Dumas"
    part = derive_with_edits({"M": mixed}, where={"SOC_method": "Dumas"}).dataset
    assert (part.ids, part.get_target("SOC").method, len(part.lineage)) == (
        ["a@S", "d"],
        "Dumas",
        2,
    )


def test_duplicate_scans_are_merged(north_dataset, make_dataset):
    filled = make_dataset(NORTH_CSV.replace("60,,", "60,3,"), methods={"SOC": "LOI"})[0]
    merged = derive_with_edits({"N": north_dataset, "F": filled}).dataset
    assert merged.get_target("SOC").format_cells() == ["1", "2", "3"]


def test_same_scan_on_two_instruments_gives_linked_samples(make_dataset):
    dataset, _ = make_dataset(NORTH_CSV.replace("60,,", "60,3,"), methods={"SOC": "LOI"})
    both = derive_with_edits(
        {"X": dataset.copy_with(instrument="x"), "Y": dataset.copy_with(instrument="y")}
    ).dataset
    assert (both.texts["same_soil"], both.texts["instrument"]) == (list("abcabc"), list("xxxyyy"))


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ({"site": "north"}, "ab"),
        ({"Site": {"other_than": ["north"]}}, "c"),
        ({"depth": {"max": 30}}, "ab"),
        ({"depth": {"min": 10}, "SOC": {"max": 2}}, "b"),
        ({"SOC": [1, 5]}, "a"),
        ({"SOC": {}}, "ab"),
        ({"id": ["a", "c"]}, "ac"),
    ],
)
def test_where_selects_matching_samples(north_dataset, where, ids):
    dataset = derive_with_edits({"N": north_dataset}, where=where).dataset
    assert dataset.ids == list(ids)
    assert dataset.spectra.values[:, 0] == pytest.approx([0.1 * ("abc".index(i) + 1) for i in ids])


def test_where_matches_each_parents_headers(make_dataset):
    tables = (
        "id,site,depth_top_cm,depth_bottom_cm,SOC %,400,500\na,N,0,15,1,.1,.2\nb,S,30,60,2,.2,.3",
        "id,Site,Depth (cm),soc g/kg,400,500\nc,S,0-20,30,.3,.4\nd,N,20-40,40,.4,.5",
    )
    parents = {str(n): make_dataset(table)[0] for n, table in enumerate(tables)}

    def select_ids(where):
        return "".join(derive_from_parents(parents, DatasetEdits(where=where)).dataset.ids)

    assert (select_ids({"site": "N"}), select_ids({"depth": {"max": 30}})) == ("ad", "ac")
    assert select_ids({"SOC (g/kg)": {"min": 15, "max": 35}}) == "bc"
    assert make_dataset(*tables)[0].texts["site"] == ["N", "S", "S", "N"]


def test_depth_condition_covers_both_depth_columns(make_dataset):
    dataset, _ = make_dataset("id,depth_top,depth_bottom,400,500\na,0,20,.1,.1\nb,20,40,.1,.1")
    assert derive_with_edits({"L": dataset}, where={"depth": {"max": 30}}).dataset.ids == ["a"]


def test_edits_are_recorded_in_the_lineage(north_dataset):
    corrections = {"b": {"SOC (g/kg)": 25, "site": "east"}, "c": {"SOC": "<0.2"}}
    dataset, _, changes = derive_with_edits(
        {"N": north_dataset}, exclude=["a"], corrections=corrections, reason="Typos"
    )
    assert (dataset.get_target("SOC").format_cells(), dataset.texts["site"]) == (
        ["2.5", "<0.2"],
        ["east", "south"],
    )
    assert changes[0] == ("b", "SOC", "2", "2.5")
    [lineage_entry] = dataset.lineage
    assert all(
        part in lineage_entry for part in ("N (3 samples)", "left out a", "from 2 to 2.5", "Typos")
    )
    assert north_dataset.get_target("SOC").format_cells() == ["1", "2", ""]


@pytest.mark.parametrize(
    ("code", "edits"),
    [
        ("reason_required", {"exclude": ["a"], "reason": " "}),
        ("unknown_sample", {"exclude": ["z"]}),
        ("unknown_sample", {"corrections": {"z": {"SOC": 1}}}),
        ("unknown_target", {"corrections": {"a": {"clay": 1}}}),
        ("impossible_value", {"corrections": {"a": {"SOC": 740}}}),
        ("impossible_value", {"corrections": {"a": {"SOC": "high"}}}),
        ("unknown_column", {"where": {"farm": "x"}}),
        ("no_samples_left", {"where": {"site": "west"}}),
    ],
)
def test_bad_edits_are_rejected(north_dataset, code, edits):
    with assert_input_error(code):
        derive_with_edits({"N": north_dataset}, **{"reason": "Why not"} | edits)


def test_sample_predicted_twice_is_added_once(north_dataset):
    def make_new_sample(sample, batch, value, row=0):
        measured = Measurement("soc", value, False, "g/kg")
        return NewSample(
            sample, batch, north_dataset.spectra.select_rows(np.array([row])), [measured], {}
        )

    new_samples = [
        make_new_sample("e", "B2", 50),
        make_new_sample("e", "B1", 50, 1),
        make_new_sample("c", "B1", 30, 2),
        make_new_sample("b", "B1", 90),
    ]
    dataset, _ = extend_dataset(north_dataset, new_samples, Limits())
    assert dataset.ids == ["a", "b", "c", "e", "b@B1"]
    assert (dataset.get_target("SOC").format_cells(), dataset.get_target("SOC").method) == (
        list("12359"),
        "LOI",
    )
    assert extend_dataset(dataset, new_samples, Limits())[0].ids == dataset.ids


def test_new_sample_by_another_method_is_rejected(north_dataset):
    values = [Measurement("soc", 50, False, "g/kg", method="Dumas")]
    sample = NewSample("e", "B", north_dataset.spectra.select_rows(np.array([0])), values, {})
    with assert_input_error("method_conflict"):
        extend_dataset(north_dataset, [sample], Limits())


def test_samples_are_found_by_id_or_label(north_dataset):
    [row] = samples.get_sample_rows(north_dataset, samples.search_samples(north_dataset, "SOUTH"))
    assert (row.id, row.values, row.columns["depth"]) == ("c", {"SOC": None}, "30-60")
