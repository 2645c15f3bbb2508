"""Queries for stored results and their spectra."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple, cast

from pydantic_core import to_json
from sqlalchemy import Select, select
from sqlalchemy.orm import selectinload

from models_store.access.keys import Identity
from models_store.errors import NotFoundError
from models_store.lab_values.queries import get_result_values
from models_store.quality.batch_control import get_snapshots
from models_store.results.batches import build_result_table, format_keys
from models_store.results.cursors import Cursor, assign_sequence_numbers, select_after_cursor
from models_store.results.predictions import (
    build_visibility_filter,
    get_version_analytes,
    get_visible_or_raise,
)
from models_store.store import Store
from models_store.tables.batches import Batch, BatchChunk, SampleResult
from models_store.tables.registry import Version
from service.api.core.pagination import Paginator
from service.api.results.schemas import ResultPage, ResultQuery, ResultResource, SpectrumResource
from soilcal.core.errors import InputError
from soilcal.formats.tables.metadata.details import KEYS_FIELD
from soilcal.formats.writers.geojson import format_features, write_collection
from soilcal.formats.writers.result_table import Analyte
from soilcal.prediction.batch import SampleChunk


class RowPage(NamedTuple):
    rows: list[SampleResult]
    has_more: bool
    total: int | None = None
    next_cursor: str | None = None


def list_results(paginator: Paginator, caller: Identity, filters: ResultQuery) -> ResultPage:
    page = _fetch_rows(paginator, caller, filters)
    with paginator.state.store.read() as session:
        values_by_row = get_result_values(session, page.rows)
        snapshots = get_snapshots(session, [row.batch for row in page.rows])
    check_soils = {(row.batch, name) for row in snapshots.values() for name in row.sample_ids}
    items = [
        ResultResource(
            **row.result,
            **row.details,
            batch=row.batch,
            batch_name=row.batch_row.name,
            coverage=row.batch_row.coverage,
            position=row.position,
            scans=row.scans,
            client=row.batch_row.client,
            key_id=row.batch_row.key_id,
            created_at=row.batch_row.created_at,
            lab_values=lab_values,
            check_soil=(row.batch, row.sample_id) in check_soils,
        )
        for row, lab_values in zip(page.rows, values_by_row, strict=True)
    ]
    return ResultPage(
        items=items,
        total=page.total,
        limit=paginator.limit,
        offset=paginator.offset,
        has_more=page.has_more,
        next_cursor=page.next_cursor,
    )


def export_geojson(paginator: Paginator, caller: Identity, filters: ResultQuery) -> Iterator[bytes]:
    """Write the page of `list_results` as GeoJSON. A feature has its own version's properties."""
    page = _fetch_rows(paginator, caller, filters)
    query = select(Version).where(Version.id.in_({row.version_id for row in page.rows}))
    with paginator.state.store.read() as session:
        analytes = {version.id: get_version_analytes(version) for version in session.scalars(query)}
    blocks = (
        _format_features(list(rows), analytes.get(version_id, []))
        for version_id, rows in groupby(page.rows, lambda row: row.version_id)
    )
    return write_collection(blocks, next_cursor=page.next_cursor, has_more=page.has_more)


def _format_features(rows: list[SampleResult], analytes: list[Analyte]) -> str:
    samples = [row.details for row in rows]
    columns: dict[str, list[Any]] = {
        "batch": [row.batch for row in rows],
        "position": [row.position for row in rows],
        KEYS_FIELD: format_keys(samples),
    }
    table = build_result_table(to_json([row.result for row in rows]), samples, analytes, columns)
    return format_features(table, analytes, list(table.metadata))


def _fetch_rows(paginator: Paginator, caller: Identity, filters: ResultQuery) -> RowPage:
    query = _build_result_query(caller, filters)
    if filters.cursor is not None:
        return _fetch_after_cursor(paginator, query, Cursor.from_text(filters.cursor))
    order = Batch.created_at.desc(), Batch.id, SampleResult.position
    page = paginator.fetch_page(query.order_by(*order), lambda row: row)
    return RowPage(page.items, page.offset + page.limit < page.total, total=page.total)


def _fetch_after_cursor(
    paginator: Paginator, query: Select[SampleResult], cursor: Cursor
) -> RowPage:
    store, limit = paginator.state.store, paginator.limit
    if paginator.offset:
        raise InputError("invalid_request", "Give either cursor or offset, not both.")
    assign_sequence_numbers(store)
    rows: list[SampleResult] = []
    with store.read() as session:
        for range_query in select_after_cursor(query, cursor):
            rows += session.scalars(range_query.limit(limit + 1 - len(rows)))
    rows, has_more = rows[:limit], len(rows) > limit
    if rows:
        cursor = Cursor(cast(int, rows[-1].batch_row.sequence), rows[-1].position)
    return RowPage(rows, has_more, next_cursor=str(cursor))


def _build_result_query(caller: Identity, filters: ResultQuery) -> Select[SampleResult]:
    """Build the unordered query for the results that match `filters`, apart from its cursor."""
    query = select(SampleResult).join(Batch).where(build_visibility_filter(Batch, caller))
    for name in ("sample_id", "instrument", "batch"):
        if (value := getattr(filters, name)) is not None:
            query = query.where(getattr(SampleResult, name) == value)
    if filters.search:
        query = query.where(SampleResult.sample_id.icontains(filters.search, autoescape=True))
    if filters.status:
        query = query.where(SampleResult.result["status"].as_string() == filters.status)
    return query.options(selectinload(SampleResult.batch_row))


def get_spectrum(store: Store, caller: Identity, batch_id: str, position: int) -> SpectrumResource:
    with store.read() as session:
        batch = get_visible_or_raise(session, Batch, batch_id, caller)
        if not (row := session.get(SampleResult, (batch.id, position))):
            detail = f"position is {position}, but must be below {batch.overview['samples']}."
            raise NotFoundError("result_not_found", detail)
        blob = session.get_one(BatchChunk, (batch.id, row.chunk)).blob
    spectra = store.blobs.load_record(blob, SampleChunk).spectra
    return SpectrumResource(
        id=row.sample_id,
        wavelengths=spectra.grid.positions.tolist(),
        axis_unit=spectra.grid.unit,
        signal=spectra.signal,
        spectrum=spectra.values[row.row].tolist(),
    )
