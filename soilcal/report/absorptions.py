"""Approximate absorption windows of soil constituents."""

from typing import NamedTuple

import numpy as np

from soilcal.core.grid import AxisUnit, convert_positions
from soilcal.report.charts import Color

CONSTITUENT_COLORS: dict[str, Color] = {
    "Iron oxides": "orange",
    "Water": "blue",
    "Clay minerals": "purple",
    "Organic matter": "green",
    "Carbonates": "gray",
}
WINDOWS: list[tuple[str, str, AxisUnit, float, float]] = [
    ("Iron oxides", "Fe³⁺ in goethite and haematite", "nm", 410, 570),
    ("Iron oxides", "Fe³⁺ in goethite and haematite", "nm", 630, 680),
    ("Iron oxides", "Fe³⁺ in goethite and haematite", "nm", 860, 950),
    ("Water", "O–H overtone", "nm", 1380, 1460),
    ("Water", "H–O–H bend with O–H stretch", "nm", 1890, 1950),
    ("Water", "H–O–H bend", "cm-1", 1610, 1650),
    ("Clay minerals", "O–H overtone of kaolinite", "nm", 1390, 1420),
    ("Clay minerals", "Al–OH", "nm", 2160, 2230),
    ("Clay minerals", "Illite; Mg–OH and Fe–OH", "nm", 2290, 2360),
    ("Clay minerals", "O–H stretch", "cm-1", 3600, 3710),
    ("Clay minerals", "Si–O stretch and Al–OH bend", "cm-1", 900, 1100),
    ("Organic matter", "C–H overtones", "nm", 1650, 1760),
    ("Organic matter", "Amides and polysaccharides", "nm", 2030, 2140),
    ("Organic matter", "Aliphatic C–H combinations", "nm", 2270, 2350),
    ("Organic matter", "Aliphatic C–H stretch", "cm-1", 2840, 2940),
    ("Organic matter", "C=O, amides and aromatic C=C", "cm-1", 1510, 1730),
    ("Carbonates", "CO₃ overtone", "nm", 2325, 2350),
    ("Carbonates", "CO₃ combination", "cm-1", 2490, 2540),
]


class Absorption(NamedTuple):
    constituent: str
    cause: str
    start: float
    end: float

    def count_bands(self, bands: list[float]) -> int:
        return sum(self.start <= band <= self.end for band in bands)


def find_absorptions(low: float, high: float, unit: AxisUnit) -> list[Absorption]:
    """Return the absorption windows that overlap `low` to `high`, clipped, in `unit`."""
    matches = []
    for constituent, cause, window_unit, *ends in WINDOWS:
        start, end = sorted(convert_positions(np.array(ends, float), window_unit, unit).tolist())
        if start < high and end > low:
            matches.append(Absorption(constituent, cause, max(start, low), min(end, high)))
    return matches
