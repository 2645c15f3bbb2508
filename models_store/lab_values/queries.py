"""Queries for the laboratory values of stored results."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy import Exists, select
from sqlalchemy.orm import Session

from models_store.tables.batches import BatchChunk, SampleResult
from models_store.tables.lab_values import LabValueBlock
from soilcal.core.dataset import Column
from soilcal.quality.value_pairs import ABOVE, BELOW, unpack_pairs


class StoredLabValue(BaseModel):
    value: float = Field(description="If censored: half the lower limit, or the upper limit.")
    below_limit: bool
    above_limit: bool
    unit: str | None
    method: str | None


def build_has_values_filter() -> Exists:
    """Build the condition that a `BatchChunk` has laboratory values."""
    conditions = LabValueBlock.source == BatchChunk.batch, LabValueBlock.chunk == BatchChunk.number
    return select(LabValueBlock.name).where(*conditions).exists()


def get_blocks(session: Session, batch: str, chunk: int) -> Sequence[LabValueBlock]:
    query = select(LabValueBlock).filter_by(source=batch, chunk=chunk)
    return session.scalars(query.order_by(LabValueBlock.name)).all()


def get_chunk_values(
    session: Session, batch: str, chunk: int, rows: Collection[int] = ()
) -> dict[int, dict[str, StoredLabValue]]:
    """Return the chunk's laboratory values by row and property, only for `rows` if given."""
    values_by_row: dict[int, dict[str, StoredLabValue]] = defaultdict(dict)
    for block in get_blocks(session, batch, chunk):
        pairs = unpack_pairs(block.packed)
        pairs = pairs[np.isin(pairs["row"], list(rows))] if rows else pairs
        for row, side, value in pairs[["row", "side", "observed"]].tolist():
            values_by_row[row][block.name] = StoredLabValue(
                value=value,
                below_limit=side == BELOW,
                above_limit=side == ABOVE,
                unit=block.unit,
                method=block.method,
            )
    return dict(values_by_row)


def get_result_values(
    session: Session, results: Sequence[SampleResult]
) -> list[dict[str, StoredLabValue]]:
    """Return the laboratory values of each of `results`, by property."""
    rows_by_chunk = defaultdict(set)
    for result in results:
        rows_by_chunk[result.batch, result.chunk].add(result.row)
    values_by_chunk = {
        key: get_chunk_values(session, *key, rows) for key, rows in rows_by_chunk.items()
    }
    return [values_by_chunk[result.batch, result.chunk].get(result.row, {}) for result in results]


def get_chunk_columns(
    session: Session, batch: str, chunk: int, row_count: int
) -> dict[str, Column]:
    """Return a column of `row_count` values per property, with NaN for missing values."""
    columns = {}
    for block in get_blocks(session, batch, chunk):
        values, sides, pairs = (
            np.full(row_count, np.nan),
            np.zeros(row_count),
            unpack_pairs(block.packed),
        )
        values[pairs["row"]], sides[pairs["row"]] = pairs["observed"], pairs["side"]
        limits = {"below_limit": sides == BELOW, "above_limit": sides == ABOVE}
        columns[block.name] = Column(values=values, **limits, unit=block.unit, method=block.method)
    return columns
