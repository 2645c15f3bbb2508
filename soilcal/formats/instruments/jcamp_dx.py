"""JCAMP-DX files: one spectrum, or several in linked or concatenated blocks."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats
from soilcal.formats.instruments.instrument import Scan, damaged, make_labelled_scan
from soilcal.formats.instruments.jcamp_data import decode_ordinates, decode_pairs
from soilcal.formats.text import open_text

# By normalized label: the record's value, then its continuation lines.
Block = dict[str, list[str]]

SIGNATURE = re.compile(rb"(?i)(?:^|[\r\n])(?:\xef\xbb\xbf)?[ \t]*## *(?:jcamp.?dx|xy.?data) *=")
# The standard ignores these characters, and case, in a label.
LABEL_FILLERS = re.compile(r"[\s/_-]")
TABLE_LABELS = ("XYDATA", "XYPOINTS")
END_OF_FILE = "\x1a"
# A DUP count expands a few bytes to any number of values.
MAX_POINT_COUNT = 1_000_000


def recognises(start: bytes) -> bool:
    return bool(SIGNATURE.search(start))


def read(path: Path) -> Iterator[Scan | InputError]:
    with open_text(path) as file:
        text = file.read().removeprefix("\ufeff").partition(END_OF_FILE)[0]
    blocks = [b for b in _parse_blocks(text) if not b.keys().isdisjoint(("NTUPLES", *TABLE_LABELS))]
    if not blocks:
        raise damaged("it has no XYDATA or XYPOINTS table")
    # Blocks with one TITLE and several YLABELs are quantities of one measurement, such as diffuse
    # and total reflectance. They must be neither averaged nor counted as samples.
    last_labels = {_get_text(block, "TITLE"): _get_text(block, "YLABEL") for block in blocks}
    for block in blocks:
        label, last_label = _get_text(block, "YLABEL"), last_labels[_get_text(block, "TITLE")]
        if label != last_label:
            detail = f"Its YLABEL is {label[:60]!r}; the sample was read as {last_label[:60]!r}."
            yield InputError("several_blocks", detail)
            continue
        try:
            yield _read_block(block)
        except InputError as error:
            yield error


def _parse_blocks(text: str) -> Iterator[Block]:
    """Yield each block at its END record. A second TITLE record opens a nested block."""
    open_blocks: list[Block] = []
    record: list[str] = []
    for raw_line in text.split("\n"):
        line = raw_line.partition("$$")[0].strip()
        if not line.startswith("##"):
            record += [line] if line else []
            continue
        raw_label, _, value = line[2:].partition("=")
        label, record = LABEL_FILLERS.sub("", raw_label).upper(), [value.strip()]
        if label == "END":
            if open_blocks:
                yield open_blocks.pop()
        elif label and (open_blocks or not label.startswith("$")):
            if not open_blocks or (label == "TITLE" and label in open_blocks[-1]):
                open_blocks.append({})
            if label in TABLE_LABELS and label in open_blocks[-1]:
                raise damaged(f"one block has two {label} tables")
            open_blocks[-1][label] = record
    if open_blocks:
        raise damaged("a block has no ##END= record")


def _read_block(block: Block) -> Scan:
    if "NTUPLES" in block:
        raise InputError(
            "unknown_format", "JCAMP-DX NTUPLES tables are not supported. Export it as XYDATA."
        )
    variables, *lines = next(block[label] for label in TABLE_LABELS if label in block)
    x_factor, y_factor = (_get_number(block, label, 1) for label in ("XFACTOR", "YFACTOR"))
    with np.errstate(all="ignore"):
        if "++" in variables:
            positions, values = _read_even_table(block, lines, x_factor)
        else:
            positions, values = _read_pair_table(block, lines, x_factor)
        values = values * y_factor
    axis, quantity, title = (_get_text(block, label) for label in ("XUNITS", "YUNITS", "TITLE"))
    return make_labelled_scan(positions, values, axis, quantity, title)


def _read_even_table(block: Block, lines: list[str], x_factor: float) -> tuple[Floats, Floats]:
    point_count = _get_number(block, "NPOINTS")
    if point_count % 1 or not 2 <= point_count <= MAX_POINT_COUNT:
        raise damaged(f"NPOINTS is {point_count:g}, not an integer from 2 to {MAX_POINT_COUNT:,}")
    table = decode_ordinates(lines, int(point_count))
    first_x = _get_number(block, "FIRSTX")
    if "LASTX" in block or "DELTAX" not in block:
        last_x = _get_number(block, "LASTX")
    else:
        last_x = first_x + (point_count - 1) * _get_number(block, "DELTAX")
    step = (last_x - first_x) / (point_count - 1)
    abscissas, indices = np.array(table.line_starts).T
    # Writers round abscissas to integers, are off by one point, or do not apply XFACTOR.
    if not any(
        (np.abs(abscissas * factor - first_x - step * indices) <= 1.5 * abs(step) + factor).all()
        for factor in (x_factor, 1)
    ):
        raise damaged("the X values of its data lines do not match FIRSTX, LASTX and NPOINTS")
    return np.linspace(first_x, last_x, int(point_count)), np.array(table.ordinates)


def _read_pair_table(block: Block, lines: list[str], x_factor: float) -> tuple[Floats, Floats]:
    numbers = np.fromiter(decode_pairs(lines), np.float64)
    point_count = _get_number(block, "NPOINTS", len(numbers) // 2)
    if len(numbers) != 2 * point_count or len(numbers) % 2:
        raise damaged(f"NPOINTS is {point_count:g}, but the table has {len(numbers) / 2:g} pairs")
    return numbers[0::2] * x_factor, numbers[1::2]


def _get_text(block: Block, label: str) -> str:
    return " ".join(block.get(label, [])).strip()


def _get_number(block: Block, label: str, default: float | None = None) -> float:
    text = _get_text(block, label)
    if not text and default is not None:
        return default
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise damaged(f"{label} is {text[:20]!r}, not a number")
    return number
