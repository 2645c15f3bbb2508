"""A preview of uploaded files, for choosing read options."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from soilcal.core.errors import InputError
from soilcal.core.results import Reason
from soilcal.formats.ids import ProposedGrouping, propose_grouping
from soilcal.formats.limits import Limits
from soilcal.formats.reading import read_scans
from soilcal.formats.scans import ReadOptions
from soilcal.formats.unpack import Upload

MAX_PREVIEW_IDS = 20


class Inspection(BaseModel):
    scans: int
    samples: int
    first_ids: list[str]
    id_column: str | None
    columns: list[str] = Field(description="Columns other than the id and the bands.")
    sheets: list[str] = Field(
        description="A workbook's sheets, starting with the one that was read."
    )
    grouping: ProposedGrouping | None = Field(
        description="A proposed grouping, if the names look like replicate scans."
    )
    warnings: list[Reason]


def inspect_files(files: Sequence[Upload], options: ReadOptions, limits: Limits) -> Inspection:
    """Summarize the ids, columns and sheets of `files`. `options.signal` is not required."""
    try:
        parts = read_scans(files, options, limits)
    except InputError as error:
        if error.code != "signal_required":
            raise
        parts = read_scans(files, options.model_copy(update={"signal": "reflectance"}), limits)
    ids = [sample for part in parts for sample in part.ids]
    samples = list(dict.fromkeys(ids))
    redundant_codes = ("replicates_proposed", "sheets_ignored", "signal_from_file")
    return Inspection(
        scans=len(ids),
        samples=len(samples),
        first_ids=samples[:MAX_PREVIEW_IDS],
        id_column=parts[0].id_column,
        columns=list(dict.fromkeys(name for part in parts for name in part.columns)),
        sheets=list(dict.fromkeys(sheet for part in parts for sheet in part.sheets)),
        grouping=None if options.id_pattern else propose_grouping(ids),
        warnings=[
            warning
            for part in parts
            for warning in part.warnings
            if warning.code not in redundant_codes
        ],
    )
