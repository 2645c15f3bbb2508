"""Creation, export and deletion of maps."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Concatenate

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select
from sqlalchemy.orm import Session

from models_store.access import audit
from models_store.access.keys import Identity
from models_store.results.batches import (
    MAX_METADATA_COLUMNS,
    get_export_columns,
    iter_result_tables,
)
from models_store.results.predictions import (
    build_visibility_filter,
    get_version_analytes,
    get_visible_or_raise,
)
from models_store.store import Store
from models_store.tables.base import generate_id
from models_store.tables.runs import Map, MapBatch
from service.api.core.app_state import AppState
from service.api.core.idempotency import Idempotency
from service.api.core.pagination import Page, Paginator
from service.api.jobs.schemas import JobResource
from service.api.jobs.service import Submission, submit_job_with_rows
from service.api.maps import sources, tasks
from service.api.maps.schemas import MapBody, MapForm, MapRequest, MapResource
from service.api.runs.service import export_points, load_points
from soilcal.field.mapping.schemas import MapOptions
from soilcal.formats.writers.geojson import write_geojson
from soilcal.prediction.predict import PredictionOptions
from worker.jobs.map import MapHandler, MapJobSpec


async def create_run_map(
    idempotency: Idempotency, run_id: str, body: MapRequest | MapForm
) -> JobResource:
    load_source = partial(sources.load_run_source, run_id=run_id, prediction_id=body.prediction)
    return await _submit_map(idempotency, load_source, body)


async def create_batch_map(
    idempotency: Idempotency, batch_ids: Sequence[str], body: MapBody
) -> JobResource:
    load_source = partial(sources.load_batch_source, batch_ids=batch_ids)
    return await _submit_map(idempotency, load_source, body)


async def _submit_map(
    idempotency: Idempotency,
    load_source: Callable[[Session, Identity], sources.MapSource],
    body: MapBody,
) -> JobResource:
    """Validate the survey of a run or of batches, and submit the job that maps it."""
    state, caller = idempotency.state, idempotency.caller
    options = MapOptions(**body.model_dump(include=set(MapOptions.model_fields)))

    def load_authorized_source() -> tuple[sources.MapSource, PredictionOptions]:
        with state.store.read() as session:
            source = load_source(session, caller)
            return source, sources.authorize_versions(session, caller, source)

    async def prepare_submission() -> Submission:
        source, prediction_options = await run_in_threadpool(load_authorized_source)
        row, spec = _create_draft(source, prediction_options)
        table, row_ids = type(source.rows[0]), [results.id for results in source.rows]
        task = partial(tasks.prepare_survey, state.settings, table, row_ids, body.boundary, options)
        row.blob = await state.process_pool.run(task)
        row.options = options.model_dump(mode="json")
        return Submission(MapHandler(state.store, spec), [row])

    return await submit_job_with_rows(idempotency, body, prepare_submission)


def _create_draft(source: sources.MapSource, options: PredictionOptions) -> tuple[Map, MapJobSpec]:
    row = Map(id=generate_id(), name=source.name, model=options.model, version=options.version)
    create_spec = partial(MapJobSpec, map=row.id, name=row.name, options=options)
    if source.prediction:
        row.run, row.prediction = source.prediction.run, source.prediction.id
        return row, create_spec(run=row.run, prediction=row.prediction)
    ids = [batch.id for batch in source.batches]
    row.batch_links = [MapBatch(batch=id_, position=index) for index, id_ in enumerate(ids)]
    return row, create_spec(batch=ids if len(ids) > 1 else ids[0])


def list_maps(
    paginator: Paginator, caller: Identity, run_id: str | None, batch_id: str | None
) -> Page[MapResource]:
    query = select(Map).where(build_visibility_filter(Map, caller))
    if run_id:
        query = query.where(Map.run == run_id)
    if batch_id:
        query = query.where(Map.batch_links.any(batch=batch_id))
    return paginator.fetch_page(query.order_by(Map.created_at.desc(), Map.id), _to_resource)


def get_map(store: Store, caller: Identity, map_id: str) -> MapResource:
    return _to_resource(_load_row(store, caller, map_id))


async def export_map[**Args](
    state: AppState,
    caller: Identity,
    map_id: str,
    export: Callable[Concatenate[tasks.MapExporter, Args], bytes],
    *args: Args.args,
    **kwargs: Args.kwargs,
) -> bytes:
    """Call `export`, a method of `MapExporter`, on the stored map in a subprocess."""
    row = await run_in_threadpool(_load_row, state.store, caller, map_id)
    exporter = tasks.MapExporter(state.store.blobs, row)
    return await state.process_pool.run(partial(export, exporter, *args, **kwargs))


def export_readings(store: Store, caller: Identity, map_id: str) -> Iterator[bytes]:
    """Write every result of the map's run or batches as GeoJSON, if `caller` may read those."""
    row = _load_row(store, caller, map_id)
    if row.run:
        points = load_points(store, caller, row.run, row.prediction, None, None)
        return export_points(store, points, "geojson")
    with store.read() as session:
        batches = sources.load_batch_source(session, caller, row.batch_ids).batches
        analytes = get_version_analytes(batches[-1].model_version)
    columns = dict.fromkeys(name for batch in batches for name in get_export_columns(batch))
    tables = (table for batch in batches for table in iter_result_tables(store, batch, analytes))
    return write_geojson(tables, analytes, list(columns)[:MAX_METADATA_COLUMNS])


def delete_map(store: Store, caller: Identity, map_id: str, reason: str | None) -> None:
    with store.write() as session:
        row = get_visible_or_raise(session, Map, map_id, caller)
        session.delete(row)
        audit.record_entry(
            session, caller, "map_deleted", row.id, before={"name": row.name}, reason=reason
        )


def _load_row(store: Store, caller: Identity, map_id: str) -> Map:
    with store.read() as session:
        return get_visible_or_raise(session, Map, map_id, caller)


def _to_resource(row: Map) -> MapResource:
    ids = row.batch_ids
    links = {"batch": ids[0] if len(ids) == 1 else None, "batches": ids}
    return MapResource.model_validate(vars(row) | links | (row.summary or {}))
