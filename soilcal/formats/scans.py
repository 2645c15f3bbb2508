"""Scans as read from files, and the options for reading them."""

from collections.abc import Iterable, Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from soilcal.core.errors import InputError
from soilcal.core.grid import AxisUnit
from soilcal.core.numerics.arrays import Floats
from soilcal.core.results import Reason
from soilcal.core.serialization import SerializableRecord
from soilcal.core.spectra import Signal, Spectra

Columns = dict[str, list[str]]


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    signal: Signal | None = None
    axis_unit: AxisUnit | None = None
    id_column: str | None = None
    id_pattern: str | None = Field(
        default=None,
        max_length=500,
        description="A regular expression that extracts sample ids; `auto` for the proposed one.",
    )
    sheet: str | None = Field(
        default=None, max_length=255, description="The workbook sheet to read."
    )
    joins: tuple[float, ...] | None = None


class Scans(SerializableRecord, record="Scans"):
    """Scans in file order.

    Attributes:
        columns: The cells, as text, of all columns other than the id and the bands.
        id_column: The header of the id column.
        ids_assumed: Whether the ids were inferred, without an id header.
        devices: Each row's instrument as its file names it; may be empty if no file does.
        files: The source files.
        sheets: The sheets of the source workbooks.
    """

    ids: list[str]
    spectra: Spectra
    columns: Columns = {}
    warnings: list[Reason] = []
    id_column: str | None = None
    ids_assumed: bool = False
    devices: list[str] = []
    files: list[str] = []
    sheets: list[str] = []

    def add_warnings(self, warnings: list[Reason]) -> Scans:
        """Return a copy with `warnings` appended."""
        return self.model_copy(update={"warnings": self.warnings + warnings})


def concatenate_scans(parts: Sequence[Scans]) -> Scans:
    """Concatenate parts that have the same grid and signal."""
    if len(parts) == 1:
        return parts[0]
    spellings: dict[str, str] = {}
    columns = [_normalize_header_case(part.columns, spellings) for part in parts]
    names = dict.fromkeys(name for part_columns in columns for name in part_columns)
    joins = tuple(sorted({join for part in parts for join in part.spectra.grid.joins}))
    return Scans(
        ids=[sample for part in parts for sample in part.ids],
        spectra=Spectra(
            values=np.concatenate([part.spectra.values for part in parts]),
            grid=parts[0].spectra.grid.model_copy(update={"joins": joins}),
            signal=parts[0].spectra.signal,
        ),
        columns={
            name: [
                cell
                for part, part_columns in zip(parts, columns, strict=True)
                for cell in part_columns.get(name, [""] * len(part.ids))
            ]
            for name in names
        },
        warnings=list(
            {warning.message: warning for part in parts for warning in part.warnings}.values()
        ),
        id_column=next((part.id_column for part in parts if part.id_column), None),
        devices=[device for part in parts for device in part.devices or [""] * len(part.ids)],
        files=[file for part in parts for file in part.files],
        sheets=list(dict.fromkeys(sheet for part in parts for sheet in part.sheets)),
    )


def _normalize_header_case(columns: Columns, spellings: dict[str, str]) -> Columns:
    """Rename columns to the case first seen in `spellings`, so that `Site` joins `site`."""
    canonical = {name: spellings.setdefault(name.casefold(), name) for name in columns}
    return {
        name if canonical[name] in columns else canonical[name]: cells
        for name, cells in columns.items()
    }


def stack_blocks(blocks: Iterable[Floats], width: int) -> Floats:
    """Stack blocks of rows incrementally, so that peak memory is close to the result's size."""
    values = bytearray()
    for block in blocks:
        values += block.data
    return np.frombuffer(values).reshape(-1, width)


def format_names(names: Iterable[str], max_count: int = 10) -> str:
    """Join the first `max_count` names for a message, followed by the count of the rest."""
    names = list(names)
    suffix = f" and {len(names) - max_count} more" if len(names) > max_count else ""
    return ", ".join(name[:80] for name in names[:max_count]) + suffix


def make_warnings(code: str, summary: str, names: Sequence[str]) -> list[Reason]:
    """Return one warning that lists `names`, or an empty list if there are none."""
    return (
        [Reason(code=code, message=f"{summary} ({len(names)}): {format_names(names)}.")]
        if names
        else []
    )


def make_unsupported_signal_error(quantity: str) -> InputError:
    return InputError(
        "unsupported_signal",
        f"The file holds {quantity}, which is not a soil's reflectance. Save the scan as "
        "reflectance or absorbance.",
    )
