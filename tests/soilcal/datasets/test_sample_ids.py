"""Scans are joined and averaged only on ids that the files contain."""

import pytest

from soilcal.datasets.options import ValueOptions
from soilcal.datasets.references import add_references
from soilcal.formats.ids import propose_grouping
from soilcal.formats.tables.table import read_table
from tests.support.files import assert_input_error, get_case_file, make_zip

CLAY = [49, 27, 12, 31, 7, 56]
AXIS = range(400, 2401, 100)


def load_numbered_table(name, id_header, header_prefix="", row_prefix=""):
    header, *rows = get_case_file(name).path.read_text().replace("Lab No", id_header).splitlines()
    return "\n".join(
        [
            header_prefix + header,
            *(row_prefix.format(index, index + 1) + row for index, row in enumerate(rows)),
        ]
    )


@pytest.mark.parametrize(
    ("spectra_header", "table_header"),
    [
        ("Lab No", "Lab No"),
        ("Probe", "Probe"),
        ("Nr", "Nr"),
        ("N°", "N°"),
        ("编号", "编号"),
        ("Lab No", "Sample"),
        ("Probe", "Muestra"),
    ],
)
@pytest.mark.parametrize(
    ("before", "cell"), [("", ""), (",", "{0},"), ('"",', '"{1}",'), ("Received,", "2024-05-0{1},")]
)
def test_numeric_ids_join_under_any_header(
    make_dataset, spectra_header, table_header, before, cell
):
    spectra = load_numbered_table("numbered_spectra.csv", spectra_header, before, cell)
    dataset, _ = make_dataset(
        spectra, references=load_numbered_table("numbered_values.csv", table_header, before, cell)
    )
    assert dataset.ids == ["1", "10", "100", "11", "2", "3"]
    assert dataset.get_target("clay").values.tolist() == CLAY


@pytest.mark.parametrize("id_header", ["Scan", "Batch", "Test"])
def test_shared_first_column_is_the_join_key(make_dataset, id_header):
    spectra, values = (
        load_numbered_table(f"numbered_{n}.csv", id_header) for n in ("spectra", "values")
    )
    assert make_dataset(spectra, references=values)[0].get_target("clay").values.tolist() == CLAY


@pytest.mark.parametrize("filler", ["NA", "-", "#N/A", "4.01235E+12"])
def test_rows_without_a_real_id_are_not_averaged(make_dataset, filler):
    dataset, _ = make_dataset(f"id,400,500\n{filler},.1,.2\n{filler},.4,.5\nb,.3,.3")
    assert dataset.ids == ["row 1", "row 2", "b"]


def test_column_that_names_the_kind_of_sample_is_not_the_id(make_dataset):
    assert make_dataset("Sample,Lab No,400,500\nsoil,7,.1,.2\nsoil,9,.4,.5")[0].ids == ["7", "9"]


@pytest.mark.parametrize("header", ["nm,0,1", ",1,2"])
def test_column_numbers_are_not_join_keys(make_dataset, header):
    with assert_input_error("no_matching_ids"):
        make_dataset(
            header + "".join(f"\n{nm},.1,.2" for nm in AXIS), references="id,clay\n1,5\n2,6"
        )


def test_letters_after_a_number_are_proposed_as_replicates():
    proposal = propose_grouping(["S1a", "S1b", "S12a", "S12b"])
    assert proposal.examples == {"S1": ["S1a", "S1b"], "S12": ["S12a", "S12b"]}


def test_shared_column_takes_precedence_over_coincident_ids(make_dataset, make_upload):
    spectra = load_numbered_table("numbered_spectra.csv", "Lab No", "ID,", "{1},")
    table = read_table(get_case_file("numbered_values.csv"))
    added, _ = add_references(make_dataset(spectra)[0], table, ValueOptions())
    assert added.get_target("clay").values.tolist() == CLAY


def test_replicates_take_their_ids_from_a_shared_column(make_dataset):
    spectra = "Probe,400,500\n7,.1,.1\n7,.4,.4\n2,.3,.3"
    dataset, _ = make_dataset(spectra, references="clay,Probe\n20,2\n70,7")
    assert (dataset.ids, dataset.get_target("clay").format_cells()) == (["7", "2"], ["70", "20"])


@pytest.mark.parametrize(
    ("spectra", "table", "code"),
    [
        ("400,500\n.1,.2\n.3,.4", "id,clay\n1,5\n2,6", "no_matching_ids"),
        (",400,500\n0,.1,.2\n1,.3,.4", ",clay\n0,5\n1,6", "no_id_column"),
        ("id,400,500\n1,.1,.2\n2,.3,.4", ",clay\n1,5\n2,6", "no_id_column"),
        ("id,400,500\n1,.1,.2\n2,.3,.4", "Sample,Lab No,clay\n1,2,5\n2,1,6", "ambiguous_id_column"),
    ],
)
def test_row_numbers_or_ambiguous_ids_are_not_joined(make_dataset, spectra, table, code):
    with assert_input_error(code):
        make_dataset(spectra, references=table)


def test_either_file_may_name_its_id_column(make_dataset):
    spectra, table = "K,400,500\n1,.1,.2\n2,.3,.4", "Sample,Lab No,clay\n1,2,5\n2,1,6"
    dataset, _ = make_dataset(
        spectra, references=table, id_column="K", reference_id_column="lab no"
    )
    assert dataset.get_target("clay").format_cells() == ["6", "5"]


def test_file_names_are_joined_to_references(make_dataset):
    dataset, _ = make_dataset(
        get_case_file("two_column_headed.zip"), references=get_case_file("three_soils_lab.csv")
    )
    assert dataset.ids == ["soil_a", "soil_b", "soil_c"]
    assert dataset.spectra.values[:, 0].tolist() == [0.10, 0.15, 0.20]
    assert dataset.get_target("SOC").values.tolist() == [3.1, 2.2, 1.3]


@pytest.mark.parametrize("extension", ["csv", "dpt", "TRM", "csv.txt"])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{0} {1}"),
        ("Wavelength,Reflectance,Remarks\n", "{0},{1},checked"),
        ("Mode,Wavelength,Reflectance\n", "diffuse,{0},{1}"),
        ("x,y\n", "{0},{1}"),
        ("Welle;Messwert\n", "{0};{1}"),
        ("Operator,Ann\nDate,today\n", "{0},{1}"),
        ("Wavelength (nm),Dark,Sample,Reflectance\n", "{0},0,3{0},{1}"),
        ("Wavelength,Absorbance,Reflectance\nnm,AU,-\n", "{0},0.9,{1}"),
        ('"","wavelength","reflectance"\n', '"{0}",{0},{1}'),
    ],
)
def test_single_scan_takes_its_files_name(make_dataset, extension, header, row):
    files = {
        f"{soil}.{extension}": header + "\n".join(row.format(nm, level) for nm in AXIS)
        for soil, level in (("a", 0.1), ("b", 0.2))
    }
    dataset, _ = make_dataset(make_zip(files))
    assert dataset.ids == ["a", "b"]
    assert dataset.spectra.values.tolist() == [[0.1] * 21, [0.2] * 21]


def test_headers_repeated_across_files_are_not_ids(read_files):
    table = "nm,scan1,scan2\n400,.1,.2\n500,.3,.4"
    files = make_zip({"a.csv": table, "b.csv": table})
    assert read_files(files)[0].ids == ["a scan1", "a scan2", "b scan1", "b scan2"]
    assert read_files(files, id_pattern="auto")[0].ids == ["a", "a", "b", "b"]


def test_distinguishing_extension_is_kept(read_files):
    scan = "nm,Reflectance\n400,.1\n500,.3"
    assert read_files(make_zip({"p.north": scan, "p.south": scan}))[0].ids == ["p.north", "p.south"]


@pytest.mark.parametrize(
    "name", ["{}_0000{}.asd", "{}0000{}.asd", "{}.{}", "{}-{}.csv", "{} rep{}"]
)
def test_replicate_names_are_grouped_only_on_request(make_dataset, name):
    rows = (f"{name.format(soil, n)},.1,.2\n" for soil in ("S12", "S1_3") for n in range(3))
    table = "id,400,500\n" + "".join(rows)
    dataset, warnings = make_dataset(table)
    assert len(dataset.ids) == 6
    assert "2 samples" in warnings["replicates_proposed"]
    assert make_dataset(table, id_pattern="auto")[0].ids == ["S12", "S1_3"]
    assert make_dataset(table, id_pattern=propose_grouping(dataset.ids).id_pattern)[0].ids == [
        "S12",
        "S1_3",
    ]
    with assert_input_error("no_matching_ids", detail_part="id_pattern"):
        make_dataset(table, references="id,SOC\nS12,1")


@pytest.mark.parametrize("name", ["S{}", "S_{}", "soil-{:05}", "{}", "row {}"])
def test_series_of_soils_is_not_proposed_as_replicates(name):
    assert propose_grouping([name.format(number) for number in range(30)]) is None


@pytest.mark.parametrize("counter_header", ["ID", "Sample"])
@pytest.mark.parametrize("id_header", ["Lab number", "sample_id"])
def test_ambiguous_join_requires_an_id_column(make_dataset, counter_header, id_header):
    spectra = f"{counter_header},Lab No,400,500\n1,3,.1,.2\n2,1,.2,.3\n3,2,.3,.5"
    values = f"{id_header},clay\n1,10\n2,20\n3,30"
    with assert_input_error("ambiguous_id_column"):
        make_dataset(spectra, references=values)
    by_option = make_dataset(spectra, references=values, id_column="Lab No")[0]
    by_header = make_dataset(spectra, references=values.replace(id_header, "Lab No"))[0]
    assert [dataset.get_target("clay").values.tolist() for dataset in (by_option, by_header)] == [
        [30, 10, 20]
    ] * 2
