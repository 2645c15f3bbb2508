"""Depth layers: parsing them from a table's columns, and selecting the rows of one layer."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Mask
from soilcal.formats.scans import format_names
from soilcal.formats.tables.cells import is_missing, parse_number
from soilcal.formats.tables.headers import DEPTH_HEADER, match_headers, normalize_header

CM_PER_UNIT = {"mm": 0.1, "cm": 1.0, "m": 100.0, "in": 2.54, "inch": 2.54, "inches": 2.54}
TOP_WORDS = {"top", "upper", "from", "start", "min"}
BOTTOM_WORDS = {"bottom", "lower", "to", "end", "max"}
DEPTH_CELL = re.compile(r"(\d[\d.,]*)(?: ?(?:-|–|to) ?(\d[\d.,]*))? ?([a-z]*)", re.IGNORECASE)
LAYER_HEADER = re.compile(
    r"(soil |sample |sampling )?(layer|horizon|horizont|hzn)"
    r"( (name|no|nr|number|code|label|designation|top|bottom|upper|lower))?( (mm|cm|m|in))?"
)
# Properties of the site, such as the depth to bedrock. They are not the sample's depth.
SITE_DEPTH_HEADER = re.compile(
    r".*\b((ground)?water|(bed)?rock|root\w*|tillage|plough\w*|plow\w*|snow|band)\b.*"
)

# One column per header. Cells are text or numbers; None and NaN are missing.
CellColumns = Mapping[str, Iterable[Any]]


class Layer(NamedTuple):
    """The stated depth and label of a row. `Layer()` is a row that states neither.

    `top` and `bottom` are in cm if `has_unit`, and otherwise as written: 0-6 is often inches.
    A single depth, such as a probe's, has `is_point` and `top == bottom`.
    """

    top: float | None = None
    bottom: float | None = None
    label: str | None = None
    has_unit: bool = False
    is_point: bool = False

    @property
    def top_cm(self) -> float | None:
        return self.top if self.has_unit and not self.is_point else None

    @property
    def bottom_cm(self) -> float | None:
        return self.bottom if self.has_unit and not self.is_point else None

    @property
    def is_stated(self) -> bool:
        return (self.top, self.bottom, self.label) != (None, None, None)

    def __str__(self) -> str:
        """Format as `0-30 cm`, `A` or `A 0-30 cm`. `select_layer` accepts this text."""
        top, bottom = ("" if end is None else f"{end:g}" for end in (self.top, self.bottom))
        depth = top if self.is_point else f"{top}-{bottom}" if top or bottom else ""
        return " ".join(filter(None, [self.label, depth, "cm" * self.has_unit]))


def format_cell(cell: Any) -> str:
    """Format the cell as text, or "" if it is missing. The number 2.0 becomes `2`."""
    text = f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip()
    return "" if is_missing(text) else text


def find_layer_columns(headers: Iterable[str]) -> list[str]:
    return [
        header
        for header in headers
        if match_headers(LAYER_HEADER, [header])
        or (
            match_headers(DEPTH_HEADER, [header]) and not match_headers(SITE_DEPTH_HEADER, [header])
        )
    ]


def read_layers(columns: CellColumns, row_count: int) -> list[Layer]:
    """Read each row's layer from all depth, `layer` and `horizon` columns among `columns`."""
    if not (headers := find_layer_columns(columns)):
        return [Layer()] * row_count
    rows = list(zip(*(map(format_cell, columns[header]) for header in headers), strict=True))
    layers = {row: _parse_row(headers, row) for row in set(rows)}
    return [layers[row] for row in rows]


def select_layer(layers: Sequence[Layer], requested: str | tuple[float, float] | None) -> Mask:
    """Mark the rows of the `requested` layer: a label such as `A`, or a depth such as `0-30`.

    A depth range also selects the point depths inside it. With `requested=None`, all rows are
    selected if they have at most one layer.

    Raises:
        InputError: `layer_required`, if no row matches or the layer is ambiguous.
    """
    distinct_layers = [layer for layer in dict.fromkeys(layers) if layer.is_stated]
    if requested is None:
        depths = {(layer.top, layer.bottom) for layer in distinct_layers} - {(None, None)}
        labels = {layer.label.casefold() for layer in distinct_layers if layer.label}
        if len(depths) <= 1 and len(labels) <= 1:
            return np.ones(len(layers), dtype=bool)
        problem = f"The rows are from {len(distinct_layers)} depth layers, which are never mixed."
    else:
        text = requested.strip() if isinstance(requested, str) else "{:g}-{:g}".format(*requested)
        if selected := {layer for layer in distinct_layers if _is_requested(layer, text)}:
            return np.array([layer in selected for layer in layers])
        problem = f"No row is in layer {text[:40]!r}."
    advice = (
        f"Set layer to one of: {format_names(map(str, distinct_layers))}."
        if distinct_layers
        else "Omit layer."
    )
    raise InputError("layer_required", f"{problem} {advice}")


def _is_requested(layer: Layer, text: str) -> bool:
    if text.casefold() in (str(layer).casefold(), (layer.label or "").casefold()):
        return bool(text)
    depth = _parse_depth(text, "")
    if depth is None or depth.top is None or depth.bottom is None:
        return False
    if layer.is_point and layer.top is not None:
        return depth.top <= layer.top <= depth.bottom
    return (depth.top, depth.bottom) == (layer.top, layer.bottom)


def _parse_row(headers: Sequence[str], cells: Sequence[str]) -> Layer:
    """Parse one row's layer. Depths with a unit take precedence, and ranges over points."""
    depths, labels = [], []
    for header, cell in zip(headers, cells, strict=True):
        header_words = normalize_header(header).split()
        unit = next((word for word in reversed(header_words) if word in CM_PER_UNIT), "")
        depth = _parse_depth(cell, unit)
        if depth is None:
            labels.append(cell)
        elif depth.is_point and TOP_WORDS.intersection(header_words):
            depths.append(Layer(top=depth.top, has_unit=depth.has_unit))
        elif depth.is_point and BOTTOM_WORDS.intersection(header_words):
            depths.append(Layer(bottom=depth.bottom, has_unit=depth.has_unit))
        elif depth.is_point and not depth.has_unit and match_headers(LAYER_HEADER, [header]):
            labels.append(cell)  # A layer's number.
        else:
            depths.append(depth)
    label = " ".join(dict.fromkeys(filter(None, labels))) or None
    if not depths:
        return Layer(label=label)
    best = max(depths, key=lambda depth: (not depth.is_point, depth.has_unit))
    parts = [d for d in depths if (d.is_point, d.has_unit) == (best.is_point, best.has_unit)]
    return best._replace(
        top=next((part.top for part in parts if part.top is not None), None),
        bottom=next((part.bottom for part in parts if part.bottom is not None), None),
        label=label,
    )


def _parse_depth(cell: str, header_unit: str) -> Layer | None:
    """Parse a number or a range, with an optional unit of length; None for other text."""
    match = DEPTH_CELL.fullmatch(cell.lower())
    if not match or (match[3] and match[3] not in CM_PER_UNIT):
        return None
    unit = match[3] or header_unit
    top, bottom = (
        round(parse_number(end or match[1]) * CM_PER_UNIT.get(unit, 1.0), 6)
        for end in match.group(1, 2)
    )
    if math.isnan(top + bottom):
        return None
    return Layer(top, bottom, has_unit=bool(unit), is_point=not match[2])
