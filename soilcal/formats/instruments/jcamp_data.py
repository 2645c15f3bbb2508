"""Decoder of JCAMP-DX data tables: the AFFN, PAC, SQZ, DIF and DUP forms."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from soilcal.formats.instruments.instrument import damaged

# In the compressed forms, one character gives a number's form, sign and first digit.
SQZ = dict(zip("ihgfedcba@ABCDEFGHI", range(-9, 10), strict=True))
DIF = dict(zip("rqponmlkj%JKLMNOPQR", range(-9, 10), strict=True))
DUP = dict(zip("STUVWXYZs", range(1, 10), strict=True))

AFFN_TOKEN = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[Ee][+-]?\d+)?|[^\s,;]", re.ASCII)
# Beside compressed numbers, `E05` is 505: an exponent needs a decimal point and a sign there.
COMPRESSED_TOKEN = re.compile(
    r"[+-]?(?:(?:\d+\.\d*|\.\d+)(?:[Ee][+-]\d+)?|\d+)|[@%A-Ra-r]\d*(?:\.\d*)?|[S-Zs]\d{0,9}|[^\s,;]",
    re.ASCII,
)
MISSING = "?"


@dataclass
class DataTable:
    """Decoded values. `line_starts` has each line's abscissa and first index in `ordinates`."""

    ordinates: list[float] = field(default_factory=list)
    line_starts: list[tuple[float, int]] = field(default_factory=list)


def decode_ordinates(lines: Sequence[str], point_count: int) -> DataTable:
    """Decode the non-empty lines of an `(X++(Y..Y))` table of `point_count` values."""
    pattern = AFFN_TOKEN if _is_affn(lines, point_count) else COMPRESSED_TOKEN
    table, expects_check = DataTable(), False
    ordinates = table.ordinates
    for line in lines:
        abscissa, *tokens = pattern.findall(line) or [line]
        table.line_starts.append((parse_affn(abscissa), len(ordinates) - expects_check))
        if not tokens:
            continue
        # A line that ends in DIF form has its last value repeated at the start of the next.
        previous = ordinates.pop() if expects_check else math.nan
        first_index = len(ordinates)
        ends_in_dif = _decode_line(tokens, ordinates, point_count)
        if abs(ordinates[first_index] - previous) > 1e-6:
            raise damaged(f"the check value of the data line at X={abscissa[:20]} does not match")
        expects_check = ends_in_dif
    if len(ordinates) != point_count:
        raise damaged(f"NPOINTS is {point_count}, but the table has {len(ordinates)} values")
    return table


def decode_pairs(lines: Sequence[str]) -> Iterator[float]:
    """Yield the alternating abscissas and ordinates of an `(XY..XY)` table."""
    for line in lines:
        for token in AFFN_TOKEN.findall(line.replace("(", " ").replace(")", " ")):
            yield parse_affn(token)


def parse_affn(token: str) -> float:
    """Parse a plain number; `?` is NaN."""
    try:
        return math.nan if token == MISSING else float(token)
    except ValueError:
        raise damaged(f"{token[:20]!r} in the data table is not a number") from None


def _is_affn(lines: Sequence[str], point_count: int) -> bool:
    """Detect AFFN by the value count, since `E` is an exponent in AFFN and a digit in SQZ."""
    value_count = 0
    for line in lines:
        tokens = AFFN_TOKEN.findall(line)
        if any(token in SQZ or token in DIF or token in DUP for token in tokens):
            return False
        value_count += len(tokens) - 1
    return value_count == point_count


def _decode_line(tokens: Sequence[str], ordinates: list[float], point_count: int) -> bool:
    """Append the line's values to `ordinates`. Return whether the line ends in DIF form."""
    if tokens[0][0] in DIF or tokens[0][0] in DUP:
        raise damaged(f"a data line starts with {tokens[0][:20]!r}, not with an absolute value")
    difference: float | None = None
    for token in tokens:
        if token[0] in DUP:
            # The count includes the item that it repeats.
            repeat_count = int(f"{DUP[token[0]]}{token[1:]}") - 1
            if len(ordinates) + repeat_count > point_count:
                raise damaged(f"NPOINTS is {point_count}, but the table has more values")
            for _ in range(repeat_count):
                ordinates.append(ordinates[-1] + (difference or 0))
        elif token[0] in DIF:
            difference = float(f"{DIF[token[0]]}{token[1:]}")
            ordinates.append(ordinates[-1] + difference)
        else:
            difference = None
            ordinates.append(parse_affn(f"{SQZ.get(token[0], token[0])}{token[1:]}"))
    return difference is not None
