"""Detection of band headers, and parsing of their positions."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from unicodedata import normalize

import numpy as np

from soilcal.core.errors import InputError
from soilcal.core.grid import AxisUnit
from soilcal.core.spectra import Signal
from soilcal.formats.tables.headers import normalize_header

# R writes X1e.03 for 1e+03, and X1.000 for 1,000.
BAND = re.compile(
    r"((?:[a-z]+\d{1,2}(?=[a-z_ ]))??\D{0,30}?)"
    r"(\d{1,2}[.,'’ ]\d{3}[.,]\d+|\d{1,2}['’ ]\d{3}|(?<=\D)\d{3,5}_\d+"
    r"|\d{1,5}(?:[.,]\d+)?(?:e[-+.]?\d{1,3})?)((?:\D|(?<=[-−.])1){0,20})"
)
THOUSANDS = re.compile(r"[1-9]\d?[.,]\d{3}")
# A mistyped number, or what a spreadsheet leaves of one.
NUMBER_LIKE = re.compile(
    r"[1-9][\d\s.,'’eEoO+]{2,}|(?i:nan|n/a|-?inf(?:inity)?)|#.{3,}|\d+([-/])\d\d?\1\d+( [\d:]+)?"
)
MIN_POSITION, MAX_POSITION = 100, 100_000
# This many similar headers are a spectrum, not properties such as K100 and K200.
MIN_SPECTRUM_BANDS = 20
# Positions needed to establish an axis's typical step.
MIN_REGULAR_POSITIONS = 5

Positions = dict[int, float]


@dataclass(frozen=True)
class Bands:
    """The band columns of a table. `ignored` holds those of a second, shorter set of spectra."""

    columns: tuple[int, ...]
    positions: tuple[float, ...]
    ignored: frozenset[int]
    signal: Signal | None
    unit: AxisUnit | None


@lru_cache(maxsize=16)
def find_bands(headers: tuple[str, ...], micrometres: bool = False) -> Bands | None:
    """Find the largest set of numeric headers with one prefix and suffix, and its continuations."""
    texts: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for column, header in enumerate(headers):
        if band := BAND.fullmatch(normalize("NFKC", header[:80]).lower()):
            texts[band[1], band[3]][column] = band[2]
    styles = {
        style: _parse_positions(numbers, micrometres or has_micrometre_unit(" ".join(style)))
        for style, numbers in texts.items()
    }
    # OSSL tables may hold mid-infrared spectra too, with more bands.
    style = max(
        styles,
        key=lambda candidate: (candidate[0] == "scan_visnir.", len(styles[candidate])),
        default=None,
    )
    if style is None or len(bands := styles.pop(style)) < 2:
        return None
    is_small = _parse_position(texts[style][max(bands, key=bands.__getitem__)]) < MIN_POSITION
    is_micrometres = micrometres or has_micrometre_unit(" ".join(style))
    unit = "nm" if is_small and is_micrometres else parse_axis_unit(" ".join(style))
    ignored: set[int] = set()
    for other_bands in sorted(styles.values(), key=len, reverse=True)[:MIN_REGULAR_POSITIONS]:
        if _is_axis_continuation(bands, other_bands):
            bands = dict(sorted((bands | other_bands).items()))
        elif len(other_bands) >= MIN_SPECTRUM_BANDS:
            ignored.update(other_bands)
    signals: dict[str, Signal] = {"_ref": "reflectance", "_abs": "absorbance"}
    signal = signals.get(style[1]) if style[0].startswith("scan_") else None
    return Bands(tuple(bands), tuple(bands.values()), frozenset(ignored), signal, unit)


def is_band_like(header: str) -> bool:
    band = BAND.fullmatch(header[:80].lower())
    return bool(
        band and len(band[1] + band[3]) <= 8 and 300 <= _parse_position(band[2]) < MAX_POSITION
    )


def parse_axis_unit(header: str) -> AxisUnit | None:
    if re.search(r"\b(cm 1|1 cm|wave ?numbers?|scan mir)\b", normalize_header(header)):
        return "cm-1"
    return "nm" if re.search(r"\b(nm|scan (vis)?nir)\b", normalize_header(header)) else None


def has_micrometre_unit(header: str) -> bool:
    return bool(re.search(r"\b([µμu]m|microns?|micromet(er|re)s?)\b", normalize_header(header)))


def check_unparsed_headers(headers: dict[int, str], bands: Bands) -> None:
    """Raise `InputError` for a header among or beside the bands that looks like a mistyped band."""
    band_columns, first_column, last_column = (
        bands.ignored.union(bands.columns),
        bands.columns[0],
        bands.columns[-1],
    )
    for column, header in headers.items():
        if column in band_columns:
            continue
        is_between_bands = first_column < column < last_column and not re.fullmatch(
            r"[^\W\d_]\D*", header
        )
        is_suspect = NUMBER_LIKE.fullmatch(header) or (column and not header)
        if is_between_bands or (column in (first_column - 1, last_column + 1) and is_suspect):
            nearest = bands.positions[int(np.abs(np.array(bands.columns) - column).argmin())]
            raise InputError(
                "unreadable_band",
                f"The header {header[:40]!r}, next to band {nearest:g}, is not a band's "
                "position. Correct it, or move its data away from the bands.",
            )


def check_band_order(bands: Bands) -> None:
    """Raise `InputError` if the first or last position is out of order, as a year would be."""
    first_position, *inner, last_position = bands.positions
    if not is_regular_axis(inner):
        return
    is_ascending = inner[0] < inner[-1]
    for end, in_order in (
        (first_position, first_position < inner[0]),
        (last_position, inner[-1] < last_position),
    ):
        if in_order != is_ascending:
            raise InputError(
                "unreadable_band",
                f"The header {end:g} is out of the bands' order. If it is not a band position, "
                "rename it; otherwise move it into order.",
            )


def _parse_position(text: str) -> float:
    text = re.sub(r"^(\d{1,2})[.,'’ ](?=\d{3}[.,])|['’ ]", r"\1", text)
    return float(text.replace("e.", "e").replace(",", ".").replace("_", "."))


def _parse_positions(texts: dict[int, str], micrometres: bool) -> Positions:
    """Parse positions in nm or cm-1. `1,200` is 1200, as thousands or as micrometres."""
    numbers = {column: _parse_position(text) for column, text in texts.items()}
    scaled = {
        column: round(1000 * value, 6) for column, value in numbers.items() if value < MIN_POSITION
    }
    if len(scaled) == len(numbers):
        has_thousands = all(map(THOUSANDS.fullmatch, texts.values()))
        has_fractions = any(value % 1 for value in numbers.values()) and min(scaled.values()) < 3000
        is_axis = micrometres or (
            (has_thousands or has_fractions) and is_regular_axis(list(scaled.values()))
        )
        numbers = scaled if is_axis else {}
    else:
        numbers |= {
            column: value for column, value in scaled.items() if THOUSANDS.fullmatch(texts[column])
        }
    return {
        column: value for column, value in numbers.items() if MIN_POSITION <= value < MAX_POSITION
    }


def is_regular_axis(positions: Sequence[float]) -> bool:
    """Return whether `positions` is monotonic with slowly changing steps, unlike a data row."""
    steps = np.diff(positions)
    if len(positions) < MIN_REGULAR_POSITIONS or not ((steps > 0).all() or (steps < 0).all()):
        return False
    return bool(np.mean(np.abs(np.log(steps[1:] / steps[:-1])) < 0.3) >= 0.75)


def _is_axis_continuation(bands: Positions, other_bands: Positions) -> bool:
    """Return whether headers of another style, such as a second detector's, extend the axis."""
    if len(bands) < MIN_REGULAR_POSITIONS or not other_bands:
        return False
    columns, positions = zip(*sorted((bands | other_bands).items()), strict=True)
    steps, band_steps = np.diff(positions), np.abs(np.diff(list(bands.values())))
    if (np.diff(columns) > 1).any() or not ((steps > 0).all() or (steps < 0).all()):
        return False
    return len(other_bands) >= MIN_SPECTRUM_BANDS or np.abs(steps).max() <= 3 * band_steps.max()
