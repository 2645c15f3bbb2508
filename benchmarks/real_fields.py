"""LimeSoDa's fields that have coordinates (Schmidinger et al. 2025, CC BY-SA 4.0)."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from LimeSoDa import load_dataset

from benchmarks.harness.reference_data import load_soils
from benchmarks.harness.simulated_fields import offsets_to_degrees
from soilcal.core.spectra import Spectra
from soilcal.field.geometry.geodesy import find_utm_zone, to_degrees, to_metres

# The coordinates of SL.125 and UL.120 were moved by their authors, to hide the farms.
FIELDS_WITH_SPECTRA = ["SP.231", "SC.93", "MG.44", "H.138", "SL.125", "UL.120"]
FIELDS_WITHOUT_SPECTRA = [
    "B.204", "BB.250", "BB.30_1", "BB.30_2", "BB.51", "BB.72", "G.104", "G.150", "MG.112",
    "MGS.101", "MWP.36", "NSW.52", "SC.50", "SM.40",
]  # fmt: skip


@dataclass(frozen=True)
class RealField:
    degrees: np.ndarray
    metres: np.ndarray
    properties: dict[str, np.ndarray]
    spectra: Spectra | None
    conductivity: np.ndarray | None


@cache
def load_real_field(name):
    loaded = load_dataset(name)
    table, coordinates = loaded["Dataset"], loaded["Coordinates"]
    epsg = int(coordinates.columns[0].rpartition("_")[2])
    degrees = to_degrees(epsg, coordinates.to_numpy(float))
    bands, spectra = [column for column in table if column[:3] in ("wl_", "wn_")], None
    if bands:
        values, unit = table[bands].to_numpy(float), "nm" if bands[0][1] == "l" else "cm-1"
        positions = [float(band[3:]) for band in bands]
        spectra = Spectra.from_arrays(
            np.ascontiguousarray(values), positions, "reflectance_percent", unit
        )
    return RealField(
        degrees,
        to_metres(find_utm_zone(degrees), degrees),
        {
            column.removesuffix("_target"): table[column].to_numpy(float)
            for column in table.columns[:3]
        },
        spectra,
        table["ERa"].to_numpy(float) if "ERa" in table else None,
    )


@cache
def make_grid_field(name, targets):
    """Lay up to 400 soils of a data set on a 20 m grid, in random order."""
    dataset = load_soils(name)
    values = {target: dataset.numbers[target].values for target in targets}
    complete_rows = np.flatnonzero(np.isfinite(sum(values.values())))
    rows = np.random.default_rng(0).permutation(complete_rows)[:400]
    metres = 20.0 * np.column_stack(np.divmod(np.arange(len(rows)), 20))
    properties = {target: y[rows] for target, y in values.items()}
    return RealField(
        offsets_to_degrees(metres), metres, properties, dataset.spectra.select_rows(rows), None
    )
