"""Query parameters of batch exports, and the schema of the JSON export."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

from fastapi import Query
from pydantic import BaseModel, ConfigDict

from service.api.core.openapi import SPARSE_KEY
from soilcal.core.results import Prediction, Reason, Result
from soilcal.formats.tables.metadata.details import SampleDetails

ExportFormat = Literal["json", "csv", "geojson", "modus", "senaite"]
LimsFormat = Literal["modus", "senaite"]


@dataclass
class ExportSelection:
    """The batch to export, and which of its values to include."""

    batch_id: str
    properties: Annotated[
        list[str] | None, Query(alias="property", description="Only these. Ignored for JSON.")
    ] = None
    include: Annotated[
        Literal["ok", "caution"], Query(description="The worst status that MODUS and SENAITE get.")
    ] = "ok"


@dataclass
class FormatOptions:
    """The export format and its parameters."""

    format: ExportFormat = "json"
    lab_name: Annotated[str, Query(max_length=255, description="For MODUS.")] = "soilcal"
    collected: Annotated[date | None, Query(description="For MODUS: the sampling date.")] = None
    keywords: Annotated[str, Query(description="For SENAITE, as SOC:TotalC,clay:Clay.")] = ""


class StoredPrediction(Prediction, defer_build=True):
    """A prediction as it was stored. One from release 0.1.0 has no reported values."""


class BatchResult(SampleDetails, Result, defer_build=True, json_schema_extra={SPARSE_KEY: True}):
    """A result as it was stored, with the details that its sample had."""

    model_config = ConfigDict(extra="ignore")

    predictions: dict[str, StoredPrediction]  # type: ignore[assignment]


class BatchResults(BaseModel, defer_build=True):
    batch: str
    model: str
    version: int
    warnings: list[Reason]
    results: list[BatchResult]
