import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from benchmarks.harness.reference_data import AXES, load_soil_table, load_soils
from soilcal.core.errors import LimitError
from soilcal.formats.limits import Limits
from soilcal.formats.tables.cells import parse_numbers
from soilcal.formats.tables.spectra import by_row
from soilcal.formats.tables.table import read_table
from soilcal.methods.preprocessing.continuum_removal import HullDivision
from tests.support.files import (
    assert_input_error,
    get_case_file,
    make_parquet,
    make_workbook,
    make_zip,
)

CLEAN_CSV = "sample_id,Ca++,400,450.5,500\nVárzea-01,1.5,0.1,0.2,0.3\n007,2.25,0.4,0.5,0.6\n"
GERMAN_CSV = CLEAN_CSV.replace(",", ";").replace(".", ",")
ROWS = [["sample_id", "Ca++", 400, 450.5, 500], ["Várzea-01", 1.5, 0.1, 0.2, 0.3]]
ROWS.append(["007", 2.25, 0.4, "0,5", 0.6])
BANDS = [(400, 0.1, 0.4), (450.5, 0.2, 0.5), (500, 0.3, 0.6)]
TRANSPOSED_CSV = (
    "Wavelength;Várzea-01;007\nCa++;1,5;2,25\n400; 1,0E-01 ;0,4\n450,5;0,2;0,5\n500;0,3;0,6\n"
)


def format_band_headers(style):
    return CLEAN_CSV.replace("400,450.5,500", ",".join(map(style.format, (400, 450.5, 500))))


def make_quoted_csv(text, separator):
    return "\n".join(
        ",".join(f'"{cell}"' for cell in line.split(separator)) for line in text.splitlines()
    )


EQUIVALENT_TABLES = {
    "cp1252": CLEAN_CSV.encode("cp1252"),
    "bom": CLEAN_CSV.encode("utf-8-sig"),
    "utf-16": CLEAN_CSV.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "old mac": CLEAN_CSV.replace("\n", "\r"),
    "german": GERMAN_CSV,
    "blanks": GERMAN_CSV.replace(";", "  "),
    "quoted commas": make_quoted_csv(GERMAN_CSV, ";"),
    "title": "Survey, 2024\n\n,,,,\n" + CLEAN_CSV + ",,,,\n",
    "trailing": CLEAN_CSV.replace("\n", ",,\n"),
    "header again": CLEAN_CSV + CLEAN_CSV.splitlines()[0],
    "descending": "500,450.5,400,ID,Ca++\n0.3,0.2,0.1,Várzea-01,1.5\n0.6,0.5,0.4,007,2.25",
    "parted bands": "Sample ID,400,Ca++,450.5,500\nVárzea-01,.1,1.5,.2,.3\n007,.4,2.25,.5,.6",
    "row names": CLEAN_CSV.replace(",", "\t").removeprefix("sample_id\t"),
    "in columns": TRANSPOSED_CSV,
    "axis last": "Várzea-01,007,nm\n1.5,2.25,Ca++\n.1,.4,400\n.2,.5,450.5\n.3,.6,500",
    "wide digits": CLEAN_CSV.replace("400", "４００"),
    "wide values": CLEAN_CSV.replace("0.1", "０．１"),
    "units down": TRANSPOSED_CSV.replace("Ca++", "nm;-;-\nCa++"),
    "numbered rows": "".join(
        f"{n or ''};{row}\n" for n, row in enumerate(TRANSPOSED_CSV.splitlines())
    ),
    "viewspec block": "Text conversion of header file a.asd\n\0\0\nTime: 12, noon\n"
    + TRANSPOSED_CSV,
    "xlsx": make_workbook([["Survey"], [], *ROWS]),
    "write.csv": '"","sample_id","Ca++","X400","X450.5","X500"\n'
    '"1","Várzea-01",1.5,.1,.2,.3\n"2","007",2.25,.4,.5,.6',
    "write.table": '"sample_id" "Ca++" "400" "450.5" "500"\n'
    '"3" "Várzea-01" 1.5 .1 .2 .3\n"8" "007" 2.25 .4 .5 .6',
    "to_csv": ",Probe,Ca++,400,450.5,500\n0,Várzea-01,1.5,.1,.2,.3\n1,007,2.25,.4,.5,.6",
    "date first": "When,Probe,Ca++,400,450.5,500\n"
    "2024-05-01,Várzea-01,1.5,.1,.2,.3\n2024-05-02,007,2.25,.4,.5,.6",
    "clean_names": CLEAN_CSV.replace("400,450.5,500", "x400,x450_5,x500"),
    "micrometres": CLEAN_CSV.replace("400,450.5,500", "0.4 µm,0.4505 µm,0.5 µm"),
    "melted": "id,Ca++,variable,value\n"
    + "".join(f"Várzea-01,1.5,X{nm},{a}\n007,2.25,X{nm},{b}\n" for nm, a, b in BANDS),
    "long": "id;nm;Ca++;Reflectance\n"
    + "".join(
        f"{row[0]};{band[0]};{row[1]};{band[n]}\n"
        for n, row in enumerate(ROWS[1:], 1)
        for band in BANDS
    ),
    "parquet": make_parquet(
        {"id": ["Várzea-01", "007"], "Ca++": [1.5, 2.25]} | {str(nm): both for nm, *both in BANDS}
    ),
    "gzip": gzip.compress(CLEAN_CSV.encode()),
    "zipped xlsx": make_zip({"a.xlsx": make_workbook(ROWS)}),
    **{
        style: format_band_headers(style)
        for style in ("X{}", "wl_{}", "spc.{}", "scan_visnir.{}_ref", "{} nm")
    },
}


@pytest.mark.parametrize("variant", EQUIVALENT_TABLES)
def test_table_variants_give_the_same_dataset(make_dataset, variant):
    dataset, _ = make_dataset(EQUIVALENT_TABLES[variant])
    assert dataset.ids == ["Várzea-01", "007"]
    assert_array_equal(dataset.spectra.grid.positions, [400, 450.5, 500])
    assert_array_equal(dataset.spectra.values, [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]])
    assert {n: c.values.tolist() for n, c in dataset.properties.items()} == {"Ca++": [1.5, 2.25]}


def test_semicolon_in_every_line_does_not_hide_the_commas(read_files):
    [scans] = read_files("sample_id,C;N,400,500,600,700\na;1,9,1,2,3,4\nb;2,9,5,6,7,8\n")
    assert scans.ids == ["a;1", "b;2"]


@pytest.mark.parametrize("name", ["limesoda_nrw115", "limesoda_ssp58", "nirsoil"])
def test_real_tables_match_a_plain_reader(make_dataset, name):
    signal, unit = AXES.get(name, ("absorbance", "nm"))
    content = load_soil_table(name).write_csv()
    dataset, warnings = make_dataset(content, signal=signal, axis_unit=unit)
    expected = load_soils(name)
    assert (dataset.ids, dataset.spectra.grid, warnings) == (
        expected.ids,
        expected.spectra.grid,
        {},
    )
    assert_array_equal(dataset.spectra.values, expected.spectra.values)
    for column in expected.numbers:
        assert_array_equal(dataset.numbers[column].values, expected.numbers[column].values)


def test_bad_cell_or_row_does_not_affect_other_rows(read_files, monkeypatch):
    monkeypatch.setattr(by_row, "BLOCK_VALUES", 8)
    [scans] = read_files('id,400,500,600\na,,x,inf\n"b,\n""1""",1,2,3\nc,1,2\nd,1,2,3,4\ne,4,5,6')
    assert scans.ids == ["a", 'b,\n"1"', "c", "d", "e"]
    missing = [np.nan] * 3
    assert_array_equal(scans.spectra.values, [missing, [1, 2, 3], missing, missing, [4, 5, 6]])
    assert scans.warnings[0].message.endswith("c, d.")


def test_cp1252_is_detected_after_a_long_ascii_prefix(read_files):
    rows = "".join(f"s{n},0.123456789,0.223456789\n" for n in range(25_000))
    [scans] = read_files(f"id,400,500\n{rows}Várzea,1,1".encode("cp1252"))
    assert scans.ids[-1] == "Várzea"


def test_workbooks_keep_every_digit(read_files):
    [scans] = read_files(make_workbook([["id", 400, 500], [12, 0.123456789012345, 3e-12]]))
    assert (scans.ids, scans.spectra.values.tolist()) == (["12"], [[0.123456789012345, 3e-12]])


def test_ids_that_look_like_wavelengths_stay_ids(read_files):
    [scans] = read_files("sample,400,500\n" + "".join(f"{n},0.1,0.2\n" for n in range(350, 450)))
    assert scans.spectra.values.shape == (100, 2)


def test_repeating_label_is_not_taken_for_the_id(make_dataset):
    dataset, warnings = make_dataset("site,400,500\nnorth,0.1,0.2\nnorth,0.3,0.4")
    assert dataset.ids == ["row 1", "row 2"]
    assert "ids_assumed" in warnings


def test_ignored_band_like_headers_give_a_warning(make_dataset):
    dataset, warnings = make_dataset("id,400,410,420,430,440,X900,X910\na" + ",.1" * 7)
    assert (len(dataset.spectra.grid), warnings["bands_ignored"][-11:]) == (5, "X900, X910.")


def test_wavenumbers_keep_their_values(read_files):
    [scans] = read_files("id,10000 cm⁻¹,8000 cm⁻¹,5000 cm⁻¹,4000 cm⁻¹\na,0.1,0.2,0.3,0.4")
    assert_array_equal(1e7 / scans.spectra.grid.positions, [2500, 2000, 1250, 1000])
    assert_array_equal(scans.spectra.values, [[0.4, 0.3, 0.2, 0.1]])


@pytest.mark.parametrize(
    ("code", "table", "options"),
    [
        ("signal_required", CLEAN_CSV, {"signal": None}),
        ("signal_conflict", format_band_headers("scan_visnir.{}_ref"), {"signal": "absorbance"}),
        ("axis_unit_conflict", format_band_headers("{} nm"), {"axis_unit": "cm-1"}),
        ("axis_unit_required", "id,4000,5000\na,1,1", {}),
        ("duplicate_band", "id,400,400.0\na,1,1", {}),
        ("duplicate_column", "id,pH,pH,400,500\na,1,1,1,1", {}),
        ("join_out_of_range", CLEAN_CSV, {"joins": [2600]}),
        ("unknown_column", CLEAN_CSV, {"id_column": "barcode"}),
        ("bad_id_pattern", CLEAN_CSV, {"id_pattern": "("}),
        ("no_bands", "id,pH\n101,7\n102,6", {}),
        ("unreadable_band", "id,400,5O0,600\na,1,1,1", {}),
        ("unreadable_band", "id,2019,400,500,600,700,800,900\na,1,1,1,1,1,1,1", {}),
        ("unreadable_band", "id,400,,600\na,1,1,1", {}),
        ("unreadable_band", "id,400,500,6 0 0\na,1,1,1", {}),
        ("unreadable_band", "nm,a\n400,1\n#REF!,1\n600,1", {}),
        ("unreadable_band", "id,SOC,,500,600\na,1,.1,.1,.1", {}),
        ("unreadable_band", "id,400,500,#N/A\na,1,1,1", {}),
        ("unreadable_band", "Vsh,Vdp,Spec_T,,500,600\n1,1,24,.81,.8,.79", {}),
        ("unknown_sheet", make_workbook(ROWS), {"sheet": "other"}),
        ("unsupported_signal", "Wavelength,%T\n400,1\n500,1", {}),
        ("signal_conflict", "Wavelength,Absorbance\n400,1\n500,1", {}),
        ("grids_differ", "a,,b,,\nnm,R,nm,R,\n400,1,410,1,\n500,1,510,1,", {}),
        ("no_rows", "id,400,500\n", {}),
        ("ragged_row", "id,400,500\na,0,1,0,2", {}),
        ("unclosed_quote", 'id,400,500\n"a,1,1\nb,1,1', {}),
        ("empty_file", "\n", {}),
        ("too_many_values", make_workbook(ROWS, far_cell="XFD1048576"), {}),
    ],
    ids=lambda value: value[:18] if isinstance(value, str) else "",
)
def test_invalid_table_is_rejected(read_files, code, table, options):
    with assert_input_error(code):
        read_files(table, **options)


@pytest.mark.parametrize(
    "limit", [{"spectra": 3}, {"bands": 2}, {"values": 11}, {"files": 1}, {"upload_bytes": 5000}]
)
@pytest.mark.parametrize("pack", [gzip.compress, lambda data: make_zip({"a": data})])
def test_limits_count_all_files_after_unpacking(read_files, limit, pack):
    packed = pack(b"id,400,500,600\na,1,1,1\nb,1,1,1" + b"\n" * 4000)
    with pytest.raises(LimitError, match=f"{next(iter(limit.values())):,}"):
        read_files(packed, packed, limits=Limits(**limit))


def test_numeric_cells_are_parsed():
    numbers = parse_numbers(["<0.1", "< 0,5", "n.d.", "", "NA", "2,5", "1 200", "3 %", ">9"], "P")
    assert_array_equal(numbers.values, [0.05, 0.25, *[np.nan] * 3, 2.5, 1200, 3, 9])
    assert np.flatnonzero(numbers.below_limit).tolist() == [0, 1]
    assert np.flatnonzero(numbers.above_limit).tolist() == [8]


@pytest.mark.parametrize(
    ("table", "values"),
    [
        ("id\tK\tpH\na\t1,250\t6.5\nb\t90\t7", [1250, 90]),
        ("id\tK\tpH\na\t1,250\t6,5\nb\t90\t7", [1.25, 90]),
        ("id;K\na;1.250\nb;90,5", [1250, 90.5]),
        ("id;K\na;1\xa0250\nb;2\xa0400,5", [1250, 2400.5]),
        ("id;K\na;1,250\nb;90", [1.25, 90]),
        ("id;K\na;3,125\nb;2,5", [3.125, 2.5]),
        ("Client:,Acme\nid,K\na,1.250\nb,90", [1.25, 90]),
        ("Report of 3 May\n\nid,K,note\na,1\nb,2,wet", [1, 2]),
    ],
)
def test_thousands_separators_are_resolved(make_upload, table, values):
    assert read_table(make_upload(table)).parse_column("k").values.tolist() == values


def test_ambiguous_comma_is_rejected(make_upload):
    with assert_input_error("ambiguous_number", detail_part="1,250"):
        read_table(make_upload("id\tK\na\t1,250\nb\t90")).parse_column("K")


@pytest.mark.parametrize(
    ("name", "first", "last", "samples"),
    [
        ("thousands_in_headings.csv", 900, 1100, ["s0", "s1", "s2"]),
        ("exponents_in_headings.csv", 900, 1100, ["s0", "s1", "s2"]),
        ("long_table.csv", 900, 1100, ["s0", "s1", "s2"]),
        ("micrometres.csv", 400, 2400, ["soil_a", "soil_b", "soil_c"]),
    ],
)
def test_every_band_is_read(make_dataset, name, first, last, samples):
    dataset, _ = make_dataset(get_case_file(name))
    assert_array_equal(dataset.spectra.grid.positions, np.linspace(first, last, 21))
    assert dataset.ids[:3] == samples
    assert set(dataset.numbers) <= {"SOC"}
    assert (np.diff(dataset.spectra.values) > 0).all()


@pytest.mark.parametrize(
    "format_header",
    [
        lambda nm: f"{nm:,}".replace(",", "."),
        lambda nm: f"{nm:,.1f}",
        lambda nm: f"{nm:,} nm".replace(",", " "),
        lambda nm: f"X{nm:,}".replace(",", "."),
        lambda nm: f"X{nm:.2e}".replace("+", "."),
        lambda nm: f"{nm / 1000}".replace(".", ","),
        lambda nm: f"vnir_{nm}" if nm <= 1000 else f"swir_{nm}",
        lambda nm: f"{nm}nm" if nm in (1000, 1100) else f"{nm}",
    ],
)
def test_band_header_styles_are_parsed_in_either_layout(read_files, format_header):
    axis = range(900, 1101, 10)
    by_row_table = ";".join(["id", *map(format_header, axis)]) + "\na" + ";0.5" * len(axis)
    by_column_table = "Wavelength;a;b\n" + "".join(f"{format_header(nm)};0.5;0.6\n" for nm in axis)
    for table in (by_row_table, by_column_table):
        [scans] = read_files(table)
        assert (scans.spectra.grid.positions.tolist(), scans.columns) == (list(axis), {})


@pytest.mark.parametrize("name", ["cary_pairs.csv", "cary_pairs_with_footer.csv"])
def test_paired_axis_columns_are_read(read_files, name):
    [scans] = read_files(get_case_file(name), signal=None)
    assert (scans.ids, scans.spectra.signal) == (
        ["soil_a", "soil_b", "soil_c"],
        "reflectance_percent",
    )
    assert (scans.spectra.values[:, 0].tolist(), len(scans.spectra.grid)) == ([10, 15, 20], 21)


def test_repeated_band_in_a_long_table_starts_a_replicate(read_files):
    rows = (f"a,{nm},{nm + scan},{scan}\n" for scan in (0.1, 0.2) for nm in range(400, 410))
    [scans] = read_files("sample,wavelength,counts,reflectance\n" + "".join(rows))
    assert (scans.ids, scans.spectra.values.tolist()) == (["a", "a"], [[0.1] * 10, [0.2] * 10])


def test_sheet_can_be_named(make_dataset):
    assert "calibration" in make_dataset(get_case_file("two_sheets.xlsx"))[1]["sheets_ignored"]
    dataset, _ = make_dataset(get_case_file("two_sheets.xlsx"), sheet="Calibration")
    assert (len(dataset.ids), dataset.get_target("clay").format_cells()[:3]) == (
        8,
        ["5", "39.1", "15.4"],
    )


def test_zero_reflectance_band_has_unit_hull_quotient(read_files):
    [scans] = read_files(get_case_file("dark_first_band.csv"))
    removed = HullDivision(grid=scans.spectra.grid, signal="reflectance").apply(
        scans.spectra.values
    )
    assert removed[0] == pytest.approx([1, 0.36, 0.12, 1, 1, 1])


def test_coordinates_with_epsg_codes_are_not_reported_as_bands(read_files):
    [scans] = read_files(
        "id,x_32654,y_32654,R700,400,500,600\na,1,2,.3,.1,.2,.3", signal="reflectance"
    )
    [warning] = [warning for warning in scans.warnings if warning.code == "bands_ignored"]
    assert warning.message.endswith("(1): R700.")
