"""Dataset storage: the samples in a blob, and their overview and summary in a row."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from models_store.blobs.blob_store import BlobStore
from models_store.db.queries import get_or_raise, insert_row
from models_store.store import Store
from models_store.tables.base import JsonObject
from models_store.tables.datasets import DatasetRow
from soilcal.core.dataset import Dataset
from soilcal.core.grid import AxisUnit
from soilcal.core.results import Reason
from soilcal.core.spectra import Signal
from soilcal.datasets.summary import summarize_dataset

# Warning codes that a derived dataset does not inherit from its parents.
NON_INHERITED_WARNINGS = ("spectra_without_references",)


class PropertyOverview(BaseModel):
    samples: int = Field(description="The number of samples that have a value.")
    unit: str | None
    method: str | None


class DatasetOverview(BaseModel):
    samples: int
    bands: int
    signal: Signal
    axis_unit: AxisUnit
    axis_range: tuple[float, float]
    properties: dict[str, PropertyOverview]
    instrument: str | None = None
    lineage: list[str] = Field(default=[], description="The derivation steps, oldest first.")
    warnings: list[Reason] = Field(description="What was assumed or skipped on reading.")


@dataclass(frozen=True)
class SavedDataset:
    """A dataset whose blob is written, but whose row is not yet inserted."""

    blob: str
    overview: JsonObject
    summary: JsonObject


def save_dataset(blobs: BlobStore, dataset: Dataset, warnings: list[Reason]) -> SavedDataset:
    """Write `dataset` to a blob, and compute its overview and summary meanwhile."""
    grid = dataset.spectra.grid
    overview = DatasetOverview(
        samples=len(dataset.ids),
        bands=len(grid),
        signal=dataset.spectra.signal,
        axis_unit=grid.unit,
        axis_range=(grid.positions[0], grid.positions[-1]),
        properties={
            name: PropertyOverview(
                samples=int(np.isfinite(column.values).sum()),
                unit=column.unit,
                method=column.method,
            )
            for name, column in dataset.properties.items()
        },
        instrument=dataset.instrument,
        lineage=dataset.lineage,
        warnings=warnings,
    )
    with ThreadPoolExecutor(1) as executor:
        blob_future = executor.submit(blobs.put_record, dataset)
        summary = summarize_dataset(dataset).model_dump(mode="json")
    return SavedDataset(blob_future.result(), overview.model_dump(mode="json"), summary)


def insert_dataset(
    session: Session,
    saved_dataset: SavedDataset,
    name: str | None,
    client: str,
    parents: Sequence[DatasetRow] = (),
    reason: str | None = None,
) -> DatasetRow:
    """Insert the row of a saved dataset. It inherits the warnings of `parents`.

    If `name` is None or equals the first parent's name, a numeric suffix makes it unique.
    """
    if parents and name in (None, parents[0].name):
        name = _make_unique_name(session, parents[0].name)
    inherited_warnings = [
        warning
        for parent in parents
        for warning in parent.overview["warnings"]
        if warning["code"] not in NON_INHERITED_WARNINGS
    ]
    warnings = {
        warning["message"]: warning
        for warning in inherited_warnings + saved_dataset.overview["warnings"]
    }
    row = DatasetRow(
        name=name, client=client, parents=[parent.id for parent in parents], reason=reason
    )
    row.blob, row.summary = saved_dataset.blob, saved_dataset.summary
    row.overview = saved_dataset.overview | {"warnings": list(warnings.values())}
    return insert_row(session, row)


def _make_unique_name(session: Session, name: str) -> str:
    stem = re.sub(r" \(\d+\)$", "", name)[:240]
    query = select(DatasetRow.name).where(DatasetRow.name.startswith(stem, autoescape=True))
    existing_names = set(session.scalars(query))
    return next(
        candidate
        for number in count(2)
        if (candidate := f"{stem} ({number})") not in existing_names
    )


def load_dataset(store: Store, dataset_id: str) -> Dataset:
    """Return the dataset's samples, memory-mapped from its blob.

    Raises:
        NotFoundError: If there is no dataset with `dataset_id`.
    """
    with store.read() as session:
        blob = get_or_raise(session, DatasetRow, dataset_id).blob
    return store.blobs.open_mapped(blob, Dataset)
