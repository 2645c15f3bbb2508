"""Submission, listing, export and deletion of replays."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import chain

import polars as pl
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import func, select

from models_store.access import audit
from models_store.access.keys import Identity
from models_store.db.queries import get_or_raise
from models_store.registry.model_registry import resolve_version
from models_store.store import Store
from models_store.tables.base import get_utc_now
from models_store.tables.quality import Replay
from models_store.tables.registry import Version
from service.api.core.idempotency import Idempotency
from service.api.core.pagination import Page, Paginator
from service.api.jobs.schemas import JobResource
from service.api.jobs.service import submit_job
from service.api.replays.schemas import ReplayRequest, ReplayResource
from soilcal.core.errors import InputError
from soilcal.formats.writers.result_table import encode_in_chunks
from soilcal.formats.writers.wide_csv import format_csv_line
from worker.jobs.replay import ReplayHandler, ReplayJobSpec

CHUNKS_PER_TASK, MAX_TASKS = 8, 200


async def submit_replay(
    idempotency: Idempotency, name: str, ref: str, request: ReplayRequest
) -> JobResource:
    store = idempotency.state.store
    build_spec = partial(run_in_threadpool, _build_spec, store, name, ref, request)
    return await submit_job(idempotency, ReplayHandler, request, build_spec)


def list_replays(paginator: Paginator, name: str | None) -> Page[ReplayResource]:
    query = select(Replay).order_by(Replay.created_at.desc(), Replay.id)
    if name:
        query = query.join(Version).filter_by(model=name)
    return paginator.fetch_page(query, _build_resource)


def get_replay(store: Store, replay_id: str) -> ReplayResource:
    with store.read() as session:
        return _build_resource(get_or_raise(session, Replay, replay_id))


def export_replay(store: Store, replay_id: str) -> Iterator[bytes]:
    """Return both versions' predictions as chunks of CSV."""
    with store.read() as session:
        row = get_or_raise(session, Replay, replay_id)
    constants = {"model": row.version.model, "version": row.version.number, "against": row.against}
    table = pl.read_parquet(store.blobs.read_bytes(row.blob)).fill_nan(None)
    table = table.with_columns(**{name: pl.lit(value) for name, value in constants.items()})
    rows = chain([table.columns], table.iter_rows())
    return encode_in_chunks(f"{format_csv_line(cells)}\n" for cells in rows)


def delete_replay(store: Store, caller: Identity, replay_id: str, reason: str | None) -> None:
    with store.write() as session:
        row = get_or_raise(session, Replay, replay_id)
        model, number = row.version.model, row.version.number
        audit.record_entry(
            session, caller, "replay_deleted", row.id, model=model, version=number, reason=reason
        )
        session.delete(row)


def _build_spec(store: Store, name: str, ref: str, request: ReplayRequest) -> ReplayJobSpec:
    """Resolve both versions, and cap `until` so that later batches are not replayed."""
    now = get_utc_now()
    filters = request.model_copy(update={"until": min(request.until or now, now)})
    with store.read() as session:
        challenger = resolve_version(session, name, ref)
        against = resolve_version(session, name, request.against)
        filters.check_batches_exist(session)
        chunks = filters.select_chunks(name).subquery()
        chunk_count = session.scalar(select(func.count()).select_from(chunks))
    if not chunk_count:
        requested = request.model_dump(mode="json", exclude={"against"}, exclude_defaults=True)
        conditions = ", ".join(f"{field}={value!r}" for field, value in requested.items())
        raise InputError(
            "nothing_to_replay",
            f"No stored batch of model {name!r} matches {conditions}."
            if conditions
            else f"Model {name!r} has no stored batches. Predict a batch first.",
        )
    return ReplayJobSpec(
        **filters.model_dump(exclude={"against"}),
        model=name,
        version=challenger.number,
        against=against.number,
        version_ids=(challenger.id, against.id),
        units=min(math.ceil(chunk_count / CHUNKS_PER_TASK), MAX_TASKS),
    )


def _build_resource(row: Replay) -> ReplayResource:
    version_fields = {"model": row.version.model, "version": row.version.number}
    return ReplayResource.model_validate(vars(row) | row.outcome | version_fields)
