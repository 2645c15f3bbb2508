"""Filtering of the results that cannot be exported to a format without a status field."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import polars as pl
from pydantic import BaseModel, Field

from soilcal.core.errors import InputError
from soilcal.formats.scans import format_names
from soilcal.formats.writers.result_table import Analyte, ResultTable
from soilcal.formats.writers.shared_ids import SharedIds

SHARED_ID = (
    "Its id stands for several samples of this batch (depths, dates or positions), which the "
    "format cannot tell apart. Give each sample its own id."
)
UNRELEASED = "Its version was not released when it was predicted."
NO_INTERVAL = "The value has no interval. Send the batch again with a lower coverage."
OUT_OF_RANGE = "The format cannot hold {}: a LIMS would file the limit as the value."


class HeldBackSample(BaseModel):
    id: str
    instrument: str | None
    status: str
    properties: list[str] = Field(description="The sample's properties that the file omits.")
    message: str


@dataclass
class ExportFilter:
    """A filter of exportable values, which records the samples that have values held back."""

    analytes: list[Analyte]
    statuses: Sequence[str] = ("ok",)
    check_soils: Collection[str] = ()
    shared_ids: SharedIds = field(default_factory=SharedIds)
    written_count: int = 0
    _held_back_frames: list[pl.DataFrame] = field(default_factory=list)

    def find_exclusion_reasons(self, table: ResultTable) -> dict[str, pl.Series]:
        """Return, per property and row, why the value is held back; null if it can be exported."""
        message, status = table.samples["message"], pl.col("status")
        is_unreleased = table.samples["reasons"].str.split("; ").list.contains("unreleased_version")
        reason = (
            pl.when(table.samples["id"].is_in(list(self.check_soils)))
            .then(pl.lit("It is a check soil, not a client's sample."))
            .when(table.samples["id"].is_in(list(self.shared_ids.ambiguous)))
            .then(pl.lit(SHARED_ID))
            .when(is_unreleased)
            .then(pl.lit(UNRELEASED))
            .when(status.is_null())
            .then(pl.lit("Its version does not predict every property."))
            .when(pl.col("reported").is_null())
            .then(message)
            .when(pl.col("lower").is_null() | pl.col("upper").is_null())
            .then(pl.lit(NO_INTERVAL))
            .when(~status.is_in(self.statuses))
            .then(message)
            .when(pl.col("reported").str.contains("^[<>]"))
            .then(pl.format(OUT_OF_RANGE, "reported"))
            .when(pl.col("reported").str.starts_with("-"))
            .then(pl.lit("The format cannot hold a negative value."))
        )
        return {
            analyte.name: table.predictions[analyte.name].select(reason).to_series()
            for analyte in self.analytes
        }

    def record_exclusions(self, table: ResultTable, reasons: dict[str, pl.Series]) -> None:
        """Record the values that have a reason as held back, and the others as written."""
        reason_columns = [pl.lit(series) for series in reasons.values()]
        excluded_names = [
            pl.when(reason.is_not_null()).then(pl.lit(name))
            for name, reason in zip(reasons, reason_columns, strict=True)
        ]
        samples = table.samples.select(
            "id",
            "instrument",
            "status",
            properties=pl.concat_list(excluded_names).list.drop_nulls(),
            message=pl.coalesce(reason_columns),
        )
        self.written_count += int((samples["properties"].list.len() < len(reasons)).sum())
        self._held_back_frames.append(samples.filter(pl.col("message").is_not_null()))

    @property
    def held_back(self) -> pl.DataFrame:
        """A row per sample, with the fields of `HeldBack`."""
        return (
            pl.concat(self._held_back_frames)
            if self._held_back_frames
            else pl.DataFrame({"id": []})
        )

    def check_any_written(self, format_name: str) -> None:
        if not self.written_count:
            held_back = self.held_back
            hint = "The CSV has every sample, with its status and reasons."
            unconditional = [UNRELEASED, NO_INTERVAL, SHARED_ID]
            can_include = (held_back["status"] == "caution") & ~held_back["message"].is_in(
                unconditional
            )
            if can_include.any() and "caution" not in self.statuses:
                hint = "To send values that call for caution too, ask for include=caution."
            raise InputError(
                "nothing_to_export",
                f"No sample can go into a {format_name} file. "
                f"Held back: {format_names(held_back['id'], 3)}. "
                f"{held_back['message'][0]} {hint}",
            )
