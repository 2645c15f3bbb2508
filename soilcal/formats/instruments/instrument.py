"""The `Scan` type and the helpers that instrument readers share."""

import math
import re
from dataclasses import dataclass, field

import numpy as np

from soilcal.core.errors import InputError
from soilcal.core.grid import AxisUnit
from soilcal.core.numerics.arrays import Floats
from soilcal.core.results import Reason
from soilcal.core.spectra import Signal, Spectra
from soilcal.formats.scans import ReadOptions, Scans, make_unsupported_signal_error
from soilcal.formats.tables.cells import parse_number
from soilcal.formats.tables.spectra.bands import has_micrometre_unit, parse_axis_unit

# Real files are under a megabyte, and are read whole.
MAX_FILE_BYTES = 1 << 26
UNSPECIFIED_LABEL = re.compile(r"(?i)^$|arbitrary|no units|^percent|^intensity$")


@dataclass(frozen=True)
class Scan:
    """A spectrum from an instrument file. `values` is (bands,) or (scans, bands).

    `signal` and `unit` are None if the file does not specify them. `title` is the sample id if the
    file holds several spectra; a single spectrum takes the file's name.
    """

    positions: Floats
    values: Floats
    signal: Signal | None
    unit: AxisUnit | None = "nm"
    device: str = ""
    joins: tuple[float, ...] = ()
    longitude: float = math.nan
    latitude: float = math.nan
    warnings: list[Reason] = field(default_factory=list)
    title: str = ""

    def to_scans(self, options: ReadOptions) -> Scans:
        """Convert to `Scans`. The file's signal and unit take precedence over `options`."""
        warnings = [
            Reason(
                code=f"{option}_from_file",
                message=f"Files that state {file_value} were read as that, not as {declared}.",
            )
            for option, file_value in (("signal", self.signal), ("axis_unit", self.unit))
            if file_value and (declared := getattr(options, option)) not in (None, file_value)
        ]
        if len(self.positions) < 2:
            raise damaged("it holds no spectrum")
        if (signal := self.signal or options.signal) is None:
            raise InputError(
                "signal_required", "The file does not say what its values are. Set `signal`."
            )
        joins = tuple(
            join for join in self.joins if self.positions.min() < join < self.positions.max()
        )
        values = np.where(np.isfinite(self.values), self.values, np.nan)
        spectra = Spectra.from_arrays(
            values, self.positions, signal, self.unit or options.axis_unit, options.joins or joins
        )
        position = {"longitude": self.longitude, "latitude": self.latitude}
        has_position = (
            abs(self.longitude) <= 180 and abs(self.latitude) <= 90 and any(position.values())
        )
        columns = {
            name: [f"{degrees:.7f}"] * len(spectra)
            for name, degrees in position.items()
            if has_position
        }
        return Scans(
            ids=[""] * len(spectra),
            spectra=spectra,
            columns=columns,
            warnings=self.warnings + warnings,
            devices=["".join(filter(str.isprintable, self.device))[:64]] * len(spectra),
        )


def make_labelled_scan(
    positions: Floats, values: Floats, axis: str, quantity: str, title: str = ""
) -> Scan:
    """Build a scan from a general-purpose format, given its `axis` and `quantity` labels."""
    if has_micrometre_unit(axis):
        positions, axis = (1000 * positions).round(6), "nm"
    unit = parse_axis_unit(axis.lower().replace("nanometers", "nm"))
    if "raman" in axis.lower() or not (unit or UNSPECIFIED_LABEL.search(axis)):
        raise make_unsupported_signal_error(f"values against {axis[:40]}")
    signal: Signal | None = None
    if re.search(r"(?i)absorbance|log ?\(?1/r", quantity):
        signal = "absorbance"
    elif "reflect" in quantity.lower():
        # These formats write both scales under one word. No soil is as dark as 1.5 %.
        signal = "reflectance_percent" if np.nanmedian(values) > 1.5 else "reflectance"
    elif not UNSPECIFIED_LABEL.search(quantity):
        raise make_unsupported_signal_error(quantity[:40].lower())
    return Scan(positions, values, signal, unit, title=title)


def damaged(cause: str) -> InputError:
    return InputError("damaged_spectrum_file", f"The file is damaged: {cause}. Export it again.")


def make_counts_only_error(cause: str) -> InputError:
    return InputError(
        "counts_only",
        f"The file holds counts or radiance, not reflectance: {cause}. Take a white reference and "
        "save the scan as reflectance.",
    )


def decode_nmea_degrees(packed: float) -> float:
    """Convert a GPS receiver's ddmm.mmmm to decimal degrees."""
    degrees, minutes = divmod(abs(packed), 100)
    return math.copysign(degrees + minutes / 60, packed)


def parse_number_columns(
    lines: list[str], width: int, value_index: int, axis_index: int = 0
) -> tuple[Floats, Floats]:
    """Return the axis and value columns of whitespace-separated rows, with either decimal mark."""
    rows = [cells for line in lines if (cells := line.replace(",", ".").split())]
    if any(len(cells) != width for cells in rows):
        raise damaged(f"not every row has {width} values")
    positions, values = (
        np.array([_parse_float(cells[index]) for cells in rows])
        for index in (axis_index, value_index)
    )
    if not np.isfinite(positions).all():
        raise damaged("a wavelength is not a number")
    return positions, values


def _parse_float(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return parse_number(cell)
