import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from benchmarks.harness.reference_data import load_soils
from soilcal.core import serialization
from soilcal.core.spectra import Spectra
from soilcal.datasets.averaging import average_scans
from soilcal.datasets.options import ValueOptions
from soilcal.datasets.references import add_references
from soilcal.datasets.summary import summarize_dataset
from soilcal.formats.tables.table import read_table
from soilcal.formats.writers.wide_csv import write_dataset_csv
from tests.support.files import assert_input_error
from tests.support.instrument_files import REFLECTANCE, make_asd, make_sed

SPECTRA_ONLY_CSV = "id,400,500,600\na,.1,.2,.3\nb,.2,.3,.4\né,.3,.4,.5\n"


def test_usable_replicates_are_averaged_in_absorbance(make_dataset):
    dataset, warnings = make_dataset(
        "id,SOC,400,500,600\na,1,.1,.2,.4\nb,2,.123,0,.3\na,,.4,.8,.1\na,1.0,3e4,3e4,3e4\n"
        "a,1,.2,1e31,.2\nc,3,9e3,9e3,9e3"
    )
    assert dataset.ids == ["a", "b"]
    assert_allclose(dataset.spectra.values[0], [0.2, 0.4, 0.2])
    assert dataset.spectra.values[1].tolist() == [0.123, 0, 0.3]
    assert dataset.numbers["SOC"].values.tolist() == [1, 2]
    assert "a (row 4), a (row 5), c (row 6)" in warnings["unusable_scan"]


def test_scan_of_another_material_is_flagged():
    soil = load_soils("limesoda_ssp58").spectra.to_signal("reflectance")
    scans = soil.values[0] * np.array([[1], [1.03], [0.5], [0.98], [1], [0.5], [1], [1.05]])
    averaged = average_scans(
        list("aaaabbcc"), Spectra.from_arrays(scans, soil.grid.positions, "reflectance")
    )
    assert np.flatnonzero(averaged.disagreeing).tolist() == [2, 4, 5]


def test_conflicting_values_for_one_id_are_rejected(make_dataset):
    with assert_input_error("conflicting_references", detail_part="y"):
        make_dataset("id,y,400,500\na,1,.1,.2\na,2,.1,.2")


def test_percent_declared_as_fraction_is_rejected(make_dataset):
    with assert_input_error("no_usable_spectra"):
        make_dataset("id,400,500\na,20,30")


def test_fraction_declared_as_percent_gives_warning(make_dataset):
    assert "signal_doubtful" in make_dataset(SPECTRA_ONLY_CSV, signal="reflectance_percent")[1]


def test_different_grids_are_aligned_without_extrapolation(make_dataset):
    dataset, warnings = make_dataset(SPECTRA_ONLY_CSV, "id,450,550,650\nd,.2,.4,.6")
    assert dataset.spectra.grid.positions.tolist() == [500, 600]
    assert_allclose(dataset.spectra.values[[0, 3]], [[0.2, 0.3], [0.3, 0.5]])
    assert "resampled" in warnings


def test_disjoint_grids_are_rejected(make_dataset):
    with assert_input_error("grids_differ"):
        make_dataset(SPECTRA_ONLY_CSV, "id,1450,1550\nd,.2,.4\ne,.2,.4\nf,.2,.4")


def test_different_signals_are_converted_to_one(make_dataset):
    dataset, warnings = make_dataset(make_asd(), make_sed())
    assert dataset.spectra.values[:, 0] == pytest.approx([0.1, 0.2])
    assert "converted" in warnings


def test_references_are_joined_by_id(make_dataset):
    table = "Code;P (mg/kg);pH (H2O);fold;lat;lon\n"
    table += "e\u0301;<0,1;n.d.;1;5;6\na.asd;7;6,5;2;5;6\nz;1;1;1;1;1"
    dataset, warnings = make_dataset(
        SPECTRA_ONLY_CSV, references=table, methods={"P (mg/kg)": "Olsen"}
    )
    phosphorus = dataset.properties["P"]
    assert list(dataset.properties) == ["P", "pH (H2O)"]
    assert_array_equal(phosphorus.values, [7, np.nan, 0.05])
    assert phosphorus.below_limit.tolist() == [False, False, True]
    assert (phosphorus.unit, phosphorus.method) == ("mg/kg", "Olsen")
    assert warnings["references_without_spectra"].endswith(": z.")
    assert warnings["spectra_without_references"].endswith(": b.")


def test_references_without_a_matching_id_are_rejected(make_dataset):
    with assert_input_error("no_matching_ids"):
        make_dataset(SPECTRA_ONLY_CSV, references="id,P\nq,1")


def test_unit_of_an_unknown_property_is_rejected(make_dataset):
    with assert_input_error("unknown_target"):
        make_dataset(SPECTRA_ONLY_CSV, units={"SOC": "%"})


@pytest.fixture
def add_table(make_dataset, make_upload):
    dataset, _ = make_dataset(
        SPECTRA_ONLY_CSV, references="id,SOC,site\na,1,north", units={"SOC": "%"}
    )

    def join_table(table, **units):
        return add_references(dataset, read_table(make_upload(table)), ValueOptions(units=units))[0]

    return join_table


def test_added_references_fill_missing_values(add_table):
    added = add_table("id,SOC,site\na,1,\nb,2,7")
    assert_array_equal(added.numbers["SOC"].values, [1, 2, np.nan])
    assert (added.numbers["SOC"].unit, added.texts) == ("%", {"site": ["north", "7", ""]})


def test_added_references_do_not_replace_values(add_table):
    with assert_input_error("conflicting_references"):
        add_table("id,SOC\na,1.5")


def test_added_references_are_converted_to_the_datasets_unit(add_table):
    assert_array_equal(
        add_table("id,soc\na,10\nb,12.3", SOC="g/kg").numbers["SOC"].values[:2], [1, 1.23]
    )


def test_added_references_in_an_incompatible_unit_are_rejected(add_table):
    with assert_input_error("unit_conflict"):
        add_table("id,SOC\nb,20", SOC="t/ha")


def test_export_with_escaped_formulas_round_trips(make_dataset):
    dataset, _ = make_dataset(
        'sample_id,P,plot,@note,600,500,400.25\n=1+1,<0.3,007,"a,b",0.1,,0.30000000000000004\n'
        "''-x,-2e-9,8,+cmd,0.1,0.2,0.3\n007,NA,9,,0.4,0.5,0.6"
    )
    text = b"".join(write_dataset_csv(dataset)).decode()
    assert text.startswith("sample_id,P,plot,'@note,400.25,500,600\n'=1+1,<0.3,007,")
    assert serialization.dumps(make_dataset(text)[0]) == serialization.dumps(dataset)


def test_summary_matches_scipy():
    dataset = load_soils("limesoda_sl125")
    columns = {}
    for name, stride in (("SOM", 7), ("Clay", 5)):
        column = dataset.numbers[name]
        values = np.where(np.arange(len(column.values)) % stride, column.values, np.nan)
        columns[name] = column.model_copy(update={"values": values})
    dataset = dataset.copy_with(numbers=columns)
    summary = summarize_dataset(dataset)
    organic_matter, clay = dataset.numbers["SOM"].values, dataset.numbers["Clay"].values
    has_value, actual = ~np.isnan(organic_matter), summary.properties["SOM"]
    values, both = organic_matter[has_value], has_value & ~np.isnan(clay)
    assert (actual.count, actual.missing) == (has_value.sum(), (~has_value).sum())
    assert sum(actual.histogram.counts) == actual.count
    assert [actual.q1, actual.q3] == pytest.approx(stats.scoreatpercentile(values, [25, 75]))
    assert actual.cv == pytest.approx(100 * stats.variation(values, ddof=1))
    assert actual.skewness == pytest.approx(stats.skew(values, bias=False))
    assert actual.kurtosis == pytest.approx(stats.kurtosis(values, bias=False))
    r = stats.pearsonr(organic_matter[both], clay[both]).statistic
    assert summary.correlations["SOM"]["Clay"] == pytest.approx(r, abs=1e-6)
    r = stats.pearsonr(values[:, None], dataset.spectra.values[has_value]).statistic
    assert_allclose(summary.band_correlations["SOM"], r, atol=1e-6)


def test_summary_of_degenerate_columns_is_json(make_dataset):
    table = "id,flat,none,v,fold,400,500,600\n"
    table += "a,.1,,1,1,.1,,.3\nb,.1,,2,2,.2,.3,.3\nc,.1,,3,1,.3,.2,.3\nd,.1,,4,1,.4,.1,.3"
    summary = json.loads(
        json.dumps(summarize_dataset(make_dataset(table)[0]).model_dump(), allow_nan=False)
    )
    assert summary["band_correlations"] == {
        "flat": [None] * 3,
        "none": [None] * 3,
        "v": [1, -1, None],
    }
    assert summary["other_columns"]["flag"] == ["fold"]


def test_summary_without_properties_is_empty(make_dataset):
    assert summarize_dataset(make_dataset(SPECTRA_ONLY_CSV)[0]).properties == {}


def test_reference_is_joined_to_scans_from_every_instrument(make_dataset):
    table = "id,instrument,layer,400,500\nS1,X,A,.1,.1\nS1,Y,A,.2,.2\nS1,Y,B,.3,.3"
    dataset, _ = make_dataset(table, references="id,layer,SOC\nS1,A,3")
    assert dataset.ids == ["S1@X@A", "S1@Y@A", "S1@Y@B"]
    assert dataset.get_target("SOC").format_cells() == ["3", "3", ""]


def test_noisy_water_bands_do_not_make_a_scan_unusable(read_files, make_upload):
    reflectance = REFLECTANCE.copy()
    reflectance[1450:1600] = np.random.default_rng(0).normal(0, 50, 150)
    file = make_upload(make_asd(reflectance), "S1.asd")
    [scans] = read_files(file, file)
    averaged = average_scans(scans.ids, scans.spectra)
    assert averaged.usable.all()
    assert not averaged.disagreeing.any()
    assert_allclose(averaged.spectra.values, [reflectance])
