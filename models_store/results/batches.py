"""Batch storage: spectra in chunked blobs, and results in one row per sample."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from pydantic import BaseModel, Field
from pydantic_core import from_json
from sqlalchemy import Row, Text, cast, select
from sqlalchemy.orm import Session

from models_store.blobs.blob_store import BlobStore
from models_store.db.queries import make_not_found_error
from models_store.results.predictions import get_version_analytes
from models_store.store import Store
from models_store.tables.batches import Batch, BatchChunk, SampleResult
from models_store.tables.registry import Version
from soilcal.core.errors import LimitError
from soilcal.core.grid import Grid
from soilcal.core.results import Reason
from soilcal.formats.identity import make_repeated_id_warnings
from soilcal.formats.tables.metadata.details import KEYS_FIELD, SampleMetadata, to_metadata_columns
from soilcal.formats.writers.result_table import Analyte, ResultTable
from soilcal.prediction.batch import SampleChunk

MAX_METADATA_COLUMNS = 1000
VALUES_PER_PAGE = 10_000


class BatchOverview(BaseModel):
    samples: int
    scans: int
    metadata: list[str] = Field(description="The metadata keys that occur in its samples.")
    warnings: list[Reason] = Field(description="Warnings from parsing and quality control.")


class SavedChunk(BaseModel):
    blob: str
    grid: Grid
    instrument: str | None
    samples: int


class SavedBatch(BaseModel):
    """A batch whose chunks are written to blobs that no database row references yet."""

    chunks: list[SavedChunk]
    overview: BatchOverview


def save_batch(
    blobs: BlobStore, chunks: Iterable[SampleChunk], warnings: list[Reason]
) -> SavedBatch:
    """Write each chunk to a blob, and summarize the batch.

    Raises:
        LimitError: If the samples have more than `MAX_METADATA_COLUMNS` metadata keys.
    """
    saved_chunks, scan_counts = [], []
    columns: dict[str, Any] = {}
    sample_keys: list[tuple[str, str | None]] = []
    for chunk in chunks:
        for details in chunk.details.root:
            columns |= details.get("metadata", {})
        if len(columns) > MAX_METADATA_COLUMNS:
            detail = f"metadata has {len(columns):,} keys; the limit is {MAX_METADATA_COLUMNS:,}."
            raise LimitError("too_many_columns", detail)
        blob = blobs.put_record(chunk)
        grid, sample_count = chunk.spectra.grid, len(chunk.ids)
        saved_chunks.append(
            SavedChunk(blob=blob, grid=grid, instrument=chunk.instrument, samples=sample_count)
        )
        scan_counts += chunk.scans
        sample_keys += [(sample_id, chunk.instrument) for sample_id in chunk.ids]
    warnings = warnings + make_repeated_id_warnings(sample_keys)
    overview = BatchOverview(
        samples=len(scan_counts), scans=sum(scan_counts), metadata=list(columns), warnings=warnings
    )
    return SavedBatch(chunks=saved_chunks, overview=overview)


def insert_results(session: Session, chunk: BatchChunk, rows: Iterable[Sequence[Any]]) -> None:
    """Insert the results of `chunk` through the driver, since SQLAlchemy is too slow for this.

    Each of `rows` is (position, sample id, scan count, details JSON, result JSON).
    """
    connection = session.connection()
    column_names = (
        'position, sample_id, scans, details, result, "row", batch, chunk, version_id, instrument'
    )
    placeholders = ", ".join(["?" if connection.dialect.paramstyle == "qmark" else "%s"] * 10)
    chunk_values = chunk.batch, chunk.number, chunk.version_id, chunk.instrument
    connection.exec_driver_sql(
        f"INSERT INTO results ({column_names}) VALUES ({placeholders})",
        [(*row, row_index, *chunk_values) for row_index, row in enumerate(rows)],
    )


def get_batch_analytes(session: Session, batch: Batch) -> list[Analyte]:
    """Return the analytes of all versions that predicted `batch`."""
    version_ids = select(BatchChunk.version_id).where(BatchChunk.batch == batch.id)
    query = select(Version).where(Version.id.in_(version_ids)).order_by(Version.number)
    analytes = chain.from_iterable(map(get_version_analytes, session.scalars(query)))
    return list({analyte.name: analyte for analyte in analytes}.values())


def iter_result_pages(store: Store, batch: Batch) -> Iterator[Sequence[Row[str, str]]]:
    """Yield pages of (result JSON, details JSON) in input order, with one transaction per page."""
    query = select(cast(SampleResult.result, Text), cast(SampleResult.details, Text))
    query = query.where(SampleResult.batch == batch.id).order_by(SampleResult.position)
    values_per_row = len(batch.model_version.units) + len(batch.overview["metadata"]) // 20
    page_size = max(1, VALUES_PER_PAGE // values_per_row)
    for start in range(0, batch.overview["samples"], page_size):
        page = query.where(SampleResult.position.between(start, start + page_size - 1))
        with store.read() as session:
            rows = session.connection().execute(page).all()
        if not rows:
            raise make_not_found_error(Batch, batch.id)
        yield rows


def iter_result_tables(
    store: Store, batch: Batch, analytes: Sequence[Analyte]
) -> Iterator[ResultTable]:
    """Yield the batch's results for `analytes` as one table per page."""
    for rows in iter_result_pages(store, batch):
        results, details = (f"[{','.join(texts)}]" for texts in zip(*rows, strict=True))
        samples = from_json(details)
        extra_columns = {KEYS_FIELD: format_keys(samples)} if batch.overview.get("has_keys") else {}
        yield build_result_table(results.encode(), samples, analytes, extra_columns)


def get_export_columns(batch: Batch) -> list[str]:
    """Return the names of the metadata columns of `iter_result_tables`."""
    extra_names = [KEYS_FIELD] if batch.overview.get("has_keys") else []
    return [
        *extra_names,
        *(_rename_column(name, extra_names) for name in batch.overview["metadata"]),
    ]


def build_result_table(
    results: bytes,
    samples: Sequence[SampleMetadata],
    analytes: Sequence[Analyte],
    extra_columns: Mapping[str, Sequence[Any]],
) -> ResultTable:
    """Build the table of `results`, a JSON array, with `extra_columns` before the metadata."""
    location, metadata = to_metadata_columns(samples)
    renamed = {_rename_column(name, extra_columns): cells for name, cells in metadata.items()}
    return ResultTable.from_json(results, analytes, location, {**extra_columns, **renamed})


def format_keys(samples: Sequence[SampleMetadata]) -> list[str | None]:
    """Return each sample's idempotency keys as one cell."""
    return ["; ".join(sample.get(KEYS_FIELD, ())) or None for sample in samples]


def _rename_column(name: str, reserved_names: Container[str]) -> str:
    """Append an underscore to a reserved name, and to any name that it could then collide with."""
    return f"{name}_" if name.rstrip("_") in reserved_names else name
