"""Chunked storage of a run's readings and results."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from pydantic import BaseModel, Field
from pydantic_core import to_json
from sqlalchemy import select
from sqlalchemy.orm import Session

from models_store.blobs.blob_store import BlobStore
from models_store.errors import NotFoundError
from models_store.results.predictions import get_version_analytes
from models_store.tables.runs import PredictedChunk, Run, RunChunk, RunPrediction
from soilcal.core.errors import InputError
from soilcal.core.grid import AxisUnit, Grid
from soilcal.core.results import Reason
from soilcal.core.spectra import Signal
from soilcal.field.readings import make_unpredicted_results
from soilcal.formats.run import RAGGED_ROW, Readings
from soilcal.formats.tables.cells import is_missing
from soilcal.formats.tables.metadata.details import read_instrument_column
from soilcal.formats.writers.result_table import ResultTable
from soilcal.prediction.predict import check_instruments

# The approximate size of one property's result, as JSON.
RESULT_BYTES = 500
# Excludes labels with a leading zero, and numbers of over 15 digits, which would lose precision.
PLAIN_NUMBER_PATTERN = r"^-?((0|[1-9][0-9]{0,14})([.,][0-9]+)?|[.,][0-9]+)([eE][-+]?[0-9][0-9]?)?$"


class RunOverview(BaseModel):
    readings: int
    usable: int = Field(description="The count of readings with a position and a full spectrum.")
    problems: dict[str, int] = Field(description="Counts of unusable readings, by reason.")
    bands: int
    signal: Signal
    axis_unit: AxisUnit
    axis_range: tuple[float, float]
    crs: str | None = Field(description="The file's coordinate system. Responses use WGS84.")
    instrument: str | None = None
    instruments: list[str | None] = Field(default=[], description="Set if the run has several.")
    bbox: tuple[float, float, float, float] | None = Field(description="West, south, east, north.")
    columns: dict[str, bool] = Field(description="Whether each auxiliary column is numeric.")
    warnings: list[Reason] = []


@dataclass(frozen=True)
class SavedRun:
    """A run whose chunks are in the blob store, but which has no database row yet."""

    chunks: list[str]
    grid: Grid
    overview: RunOverview


def save_run(
    blobs: BlobStore, chunks: Iterable[Readings], crs: str | None, instrument: str | None
) -> SavedRun:
    blob_names, coordinates, reading_count = [], [], 0
    problems: Counter[str] = Counter()
    is_numeric: dict[str, bool] = {}
    instruments: dict[str | None, None] = {}
    for chunk in chunks:
        blob_names.append(blobs.put_record(chunk))
        reading_count += len(chunk.ids)
        grid, signal = chunk.spectra.grid, chunk.spectra.signal
        problems.update(problem.code for problem in chunk.problems if problem)
        coordinates.append(chunk.coordinates[~np.isnan(chunk.longitude)])
        column = read_instrument_column(chunk.auxiliary, len(chunk.ids))
        # A ragged row has no reliable instrument cell.
        rows = zip(column, chunk.problems, strict=True)
        instruments |= {name or instrument: None for name, problem in rows if problem != RAGGED_ROW}
        check_instruments(instruments)
        for name, cells in chunk.auxiliary.items():
            is_numeric[name] = is_numeric.get(name, True) and _are_plain_numbers(cells)
    if not reading_count:
        raise InputError("no_rows", "The run has no readings below its header.")
    all_coordinates = np.vstack(coordinates)
    overview = RunOverview(
        readings=reading_count,
        usable=reading_count - problems.total(),
        problems=problems,
        bands=len(grid),
        signal=signal,
        axis_unit=grid.unit,
        axis_range=(grid.positions[0], grid.positions[-1]),
        crs=crs,
        instrument=next(iter(instruments)) if len(instruments) == 1 else instrument,
        instruments=list(instruments) if len(instruments) > 1 else [],
        bbox=(*all_coordinates.min(axis=0), *all_coordinates.max(axis=0))
        if len(all_coordinates)
        else None,
        columns=is_numeric,
    )
    return SavedRun(blob_names, grid, overview)


def select_prediction(
    run: Run, prediction: str | None, model: str | None = None, version: int | None = None
) -> RunPrediction | None:
    """Return the newest matching prediction, or None if there are no filters and no predictions.

    Raises:
        NotFoundError: If a filter is set and no prediction matches.
    """
    filters = (prediction, model, version)
    for candidate in run.predictions:
        attributes = (candidate.id, candidate.model_version.model, candidate.model_version.number)
        if all(
            requested in (None, actual)
            for requested, actual in zip(filters, attributes, strict=True)
        ):
            return candidate
    if filters != (None, None, None):
        detail = "This run has no such prediction. Create one with POST /predictions."
        raise NotFoundError("prediction_not_found", detail)
    return None


def list_reading_blobs(session: Session, run_id: str) -> Sequence[str]:
    query = select(RunChunk.blob).where(RunChunk.run == run_id)
    return session.scalars(query.order_by(RunChunk.number)).all()


def list_result_blobs(session: Session, prediction_id: str) -> Sequence[str]:
    query = select(PredictedChunk.blob).where(PredictedChunk.prediction == prediction_id)
    return session.scalars(query.order_by(PredictedChunk.number)).all()


def load_readings(blobs: BlobStore, blob_names: Sequence[str]) -> Iterator[Readings]:
    return (blobs.load_record(name, Readings) for name in blob_names)


class RunPoints:
    """A run's readings, optionally with one prediction. It is usable after `session` closes."""

    def __init__(self, session: Session, run: Run, prediction: RunPrediction | None) -> None:
        self.columns: dict[str, bool] = run.overview["columns"]
        self.analytes = get_version_analytes(prediction.model_version) if prediction else []
        self._provenance = (
            (prediction.model_version.model, prediction.model_version.number)
            if prediction
            else None
        )
        self._reading_blobs = list_reading_blobs(session, run.id)
        self._result_blobs = list_result_blobs(session, prediction.id) if prediction else []

    def verify_blobs(self, blobs: BlobStore) -> None:
        """Read every blob, because an error cannot be reported once a download has started."""
        for name in (*self._reading_blobs, *self._result_blobs):
            blobs.read_bytes(name)

    def iterate_tables(self, blobs: BlobStore, extrapolated: bool = False) -> Iterator[ResultTable]:
        for index, chunk in enumerate(load_readings(blobs, self._reading_blobs)):
            results = (
                blobs.read_bytes(self._result_blobs[index])
                if self._result_blobs
                else to_json(make_unpredicted_results(chunk))
            )
            layers = chunk.layers
            location = {
                "longitude": chunk.longitude,
                "latitude": chunk.latitude,
                "depth_top_cm": [layer.top_cm for layer in layers],
                "depth_bottom_cm": [layer.bottom_cm for layer in layers],
            }
            columns = {
                name: _parse_numbers(cells) if self.columns[name] else cells
                for name, cells in chunk.auxiliary.items()
            }
            yield ResultTable.from_json(
                results, self.analytes, location, columns, self._provenance, extrapolated
            )


def _parse_numbers(cells: list[str]) -> pl.Series:
    texts = pl.Series(cells, dtype=pl.String)
    return texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _are_plain_numbers(cells: list[str]) -> bool:
    texts = pl.Series(cells, dtype=pl.String)
    return all(map(is_missing, texts.filter(~texts.str.contains(PLAIN_NUMBER_PATTERN)).unique()))
