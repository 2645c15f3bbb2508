"""The JCAMP-DX decoder, against an independent encoder and the standard's examples."""

import random
from itertools import groupby, pairwise

import numpy as np
import pytest

from tests.support.files import assert_input_error, get_case_file

EXPECTED_ABSORBANCE = np.array([50, 51, 52, 52, *range(52, 68)]) / 100
FORMS = ["AFFN", "EXPONENT", "PAC", "SQZ", "SQZDUP", "DIF", "DIFDUP"]


def encode_number(number, zero, positive, negative):
    first_digit, *other_digits = str(abs(number))
    letters = zero + (negative if number < 0 else positive)
    return letters[int(first_digit)] + "".join(other_digits)


def encode_line(values, form):
    if form in ("AFFN", "EXPONENT", "PAC"):
        template = {"AFFN": " {}", "EXPONENT": ", {:.8E}", "PAC": "{:+}"}[form]
        return "".join(map(template.format, values))
    tokens = [encode_number(value, "@", "ABCDEFGHI", "abcdefghi") for value in values]
    if form.startswith("DIF"):
        differences = (second - first for first, second in pairwise(values))
        tokens[1:] = [encode_number(d, "%", "JKLMNOPQR", "jklmnopqr") for d in differences]
    if form.endswith("DUP"):
        runs = [(token, len(list(run))) for token, run in groupby(tokens)]
        tokens = [t + encode_number(n, " ", "STUVWXYZs", "") if n > 1 else t for t, n in runs]
    return "".join(tokens)


def encode_table(values, choose_form, generator):
    """A line in DIF form is followed by one that starts with its last value."""
    lines, start = [], 0
    while start < len(values):
        form, chunk = choose_form(), values[start : start + generator.randint(2, 40)]
        lines.append(f"{1000 + 2 * start}{encode_line(chunk, form)}")
        start += len(chunk) - (form.startswith("DIF") and len(chunk) > 1)
    return "\n".join(lines)


def make_block(table, point_count, title="soil", quantity="ABSORBANCE", form="XYDATA=(X++(Y..Y))"):
    return (
        f"##TITLE={title}\n##JCAMP-DX=4.24\n##XUNITS=1/CM\n##YUNITS={quantity}\n##YFACTOR=0.01\n"
        f"##FIRSTX=1000\n##LASTX={998 + 2 * point_count}\n##NPOINTS={point_count}\n"
        f"##{form}\n{table}\n##END=\n"
    )


def make_link_block(*blocks):
    return f"##TITLE=day\n##JCAMP-DX=4.24\n##DATA TYPE=LINK\n{''.join(blocks)}##END=\n"


def generate_values(generator):
    """Ramps, plateaus and jumps, of either sign."""
    values = [generator.choice([0, 505, -59, 123456])]
    for _ in range(generator.randint(1, 12)):
        step = generator.choice([0, 0, 1, -1, 5, generator.randint(-9999, 9999)])
        values += [values[-1] + step * n for n in range(1, generator.randint(2, 30))]
    return values


@pytest.mark.parametrize("form", [*FORMS, "mixed"])
def test_encoded_values_round_trip(read_files, form):
    generator = random.Random(form)
    forms = [form] if form in FORMS else FORMS
    for _ in range(60):
        values = generate_values(generator)
        table = encode_table(values, lambda: generator.choice(forms), generator)
        [scans] = read_files(make_block(table, len(values)))
        assert scans.spectra.values[0].tolist() == [value * 0.01 for value in values], table
        assert scans.spectra.grid.positions.tolist() == [*range(1000, 1000 + 2 * len(values), 2)]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("1000 1JT%jX\n1018c", [1, 2, 3, 3, 2, 1, 0, -1, -2, -3]),
        ("1000E04J\n1002E05", [504, 505]),
        ("1000E1E2\n1004E3", [51, 52, 53]),
        ("1000AJC0K\n1006C2", [1, 2, 30, 32]),
        ("1000 1E2 1.5e-1", [100, 0.15]),
        ("1000A?TB", [1, np.nan, np.nan, 2]),
        ("1000 1 2 $$ 7 8\n$$ 9\n1004\t3;4", [1, 2, 3, 4]),
    ],
)
def test_edge_cases_of_the_data_forms(read_files, table, expected):
    [scans] = read_files(make_block(table, len(expected)))
    np.testing.assert_allclose(100 * scans.spectra.values[0], expected)


@pytest.mark.parametrize(
    "name", ["plain", "ctrl_z", "comment_after_value", "long_repeat", "spaced_label"]
)
def test_case_files_give_the_same_spectrum(read_files, name):
    [scans] = read_files(get_case_file(f"jcamp_{name}.jdx"), signal=None)
    assert scans.spectra.grid.positions.tolist() == [*range(1000, 1040, 2)]
    np.testing.assert_allclose(scans.spectra.values[0], EXPECTED_ABSORBANCE)


def test_question_mark_is_a_missing_band(read_files):
    [scans] = read_files(get_case_file("jcamp_missing_point.jdx"))
    assert scans.spectra.grid.positions[np.isnan(scans.spectra.values[0])].tolist() == [1014]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r"),
        ("\n", "\r\n"),
        ("##TITLE", "\ufeff##TITLE"),
        ("##YFACTOR=0.01", "  ## y-Factor = 0,01"),
        ("##JCAMP-DX", "##JCAMP_DX"),
        ("##LASTX=1002", "##DELTA X=2"),
        ("##END=\n", "##END=\n\x1a##junk"),
    ],
)
def test_spelling_variants_give_the_same_spectrum(read_files, old, new):
    [scans] = read_files(make_block("1000 50 60", 2).replace(old, new))
    assert scans.spectra.values.tolist() == [[0.5, 0.6]]
    assert scans.spectra.grid.positions.tolist() == [1000, 1002]


def test_pairs_give_an_uneven_axis(read_files):
    [scans] = read_files(make_block("1000,50; 1003,60\n1010, 70", 3, form="XYPOINTS=(XY..XY)"))
    assert scans.spectra.grid.positions.tolist() == [1000, 1003, 1010]
    assert scans.spectra.values[0] == pytest.approx([0.5, 0.6, 0.7])


@pytest.mark.parametrize(
    ("table", "point_count", "cause"),
    [
        ("1000AJ\n1002CJ", 3, "check value"),
        ("1000 1 2", 3, "has 2 values"),
        ("1000As99999999", 3, "more values"),
        ("1000As99999999", 10**9, "NPOINTS"),
        ("1000J1", 2, "absolute value"),
        ("1000 1 x 2", 3, "not a number"),
        ("1008 5 6 7 8\n1000 1 2 3 4", 8, "X values"),
    ],
)
def test_corrupt_table_is_rejected(read_files, table, point_count, cause):
    with assert_input_error("damaged_spectrum_file", detail_part=cause):
        read_files(make_block(table, point_count))


@pytest.mark.parametrize("join_blocks", [make_link_block, lambda *blocks: "".join(blocks)])
def test_each_block_is_a_sample_named_by_its_title(read_files, join_blocks):
    blocks = make_block("1000 10 20", 2, "Várzea"), make_block("1000 30 40", 2, "S2")
    [scans] = read_files(join_blocks(*blocks))
    assert scans.ids == ["Várzea", "S2"]
    assert scans.spectra.values.tolist() == [[0.1, 0.2], [0.3, 0.4]]


def test_blocks_with_one_title_and_different_axes_are_numbered(read_files):
    parts = read_files(make_link_block(make_block("1000 1 2", 2), make_block("1000 3 4 5", 3)))
    assert [scans.ids for scans in parts] == [["row 1"], ["row 2"]]


def test_unusable_block_is_skipped_with_a_warning(read_files, make_upload):
    blocks = [make_block("1000 1 2", 2, title) for title in "abc"]
    blocks[1] = blocks[1].replace("ABSORBANCE", "TRANSMITTANCE")
    [scans] = read_files(make_upload(make_link_block(*blocks), "day.jdx"), signal=None)
    [warning] = scans.warnings
    assert scans.ids == ["a", "c"]
    assert "day.jdx, spectrum 2: The file holds transmittance" in warning.message


def test_second_quantity_of_one_measurement_is_skipped_with_a_warning(read_files):
    blocks = [
        make_block(table, 2).replace("##XUNITS", f"##YLABEL={label}\n##XUNITS")
        for label, table in (("diffuse", "1000 10 20"), ("total", "1000 30 40"))
    ]
    [scans] = read_files(make_link_block(*blocks), signal=None)
    assert scans.spectra.values.tolist() == [[0.3, 0.4]]
    assert "'diffuse'" in scans.warnings[0].message
