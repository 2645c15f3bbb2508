"""Submission, lookup and deletion of batches."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select
from sqlalchemy.orm import Session

from models_store.access import audit
from models_store.access.keys import Identity
from models_store.errors import ConflictError
from models_store.quality.addenda import get_addenda
from models_store.quality.batch_control import get_snapshots
from models_store.results.batch_deletion import purge_deleted_batches
from models_store.results.job_sources import check_no_dependent_jobs
from models_store.results.predictions import build_visibility_filter, get_visible_or_raise
from models_store.results.sample_receipts import KeyInUseError, insert_receipts
from models_store.store import Store
from models_store.tables.base import generate_id
from models_store.tables.batches import Batch, BatchChunk
from models_store.tables.registry import Version
from service.api.batches.deduplication import KEY_REUSED_CODE
from service.api.batches.resends import is_same_batch
from service.api.batches.responses import BatchSubmission
from service.api.batches.schemas import BatchIdentity, BatchOptions, BatchResource
from service.api.batches.tasks import ParsedBatch
from service.api.core.app_state import AppState
from service.api.core.idempotency import Idempotency
from service.api.core.pagination import Page, Paginator
from service.api.jobs.schemas import JobResource
from service.api.jobs.service import Submission, get_job, submit_job_with_rows
from service.api.stored_predictions.schemas import get_summary_fields
from service.api.stored_predictions.service import build_prediction_options, select_version
from soilcal.core.errors import InputError
from soilcal.core.units import is_same_method
from soilcal.formats.scans import format_names
from soilcal.model.calibration import Calibration
from soilcal.model.description import TargetDescription
from soilcal.prediction.predict import check_any_grid
from worker.jobs.batch import BatchHandler, BatchJobSpec


async def submit_batch(
    idempotency: Idempotency,
    parse_body: Callable[[], Awaitable[ParsedBatch]],
    query_options: Mapping[str, object],
) -> BatchSubmission:
    """Queue a job for the request's new samples, or return an earlier job if there are none.

    Raises:
        InputError: If no file covers the model's bands, or the versions disagree on a unit.
        ForbiddenError: If a version is unreleased and the caller may only predict.
        ConflictError: If the request's key, or every sample's, is in use for other content.
    """
    job = None
    while job is None:
        parsed = await parse_body()
        parsed = parsed._replace(options=_merge_query_options(parsed.options, query_options))
        # Each retry has fewer samples to store, since a concurrent request has stored some.
        with suppress(KeyInUseError):
            job = await _submit_once(idempotency, parsed)
    selection = parsed.selection
    duplicates, conflicts = (
        list(selection.describe_skipped(skipped, job.spec["batch"], job.id))
        for skipped in (selection.duplicates, selection.conflicts)
    )
    return BatchSubmission(**dict(job), duplicates=duplicates, conflicts=conflicts)


def _merge_query_options(options: BatchOptions, query: Mapping[str, object]) -> BatchOptions:
    provided = {name: value for name, value in query.items() if value is not None}
    if duplicates := provided.keys() & options.model_fields_set:
        detail = f"{min(duplicates)} is given in both the query and the body. Give it once."
        raise InputError("invalid_request", detail)
    return options.model_copy(update=provided)


async def _submit_once(idempotency: Idempotency, parsed: ParsedBatch) -> JobResource:
    state, caller, selection = idempotency.state, idempotency.caller, parsed.selection
    identity = BatchIdentity(options=parsed.options, body_fingerprint=parsed.fingerprint)
    has_same_content = partial(is_same_batch, state.store, parsed.options.model, parsed.saved)
    if parsed.saved.chunks:
        prepare = partial(_build_submission, state, caller, parsed)
        return await submit_job_with_rows(idempotency, identity, prepare, has_same_content)

    async def get_existing_job() -> str:
        if not selection.duplicates:
            detail = (
                "Nothing was stored: every sample's idempotency_key is in use for other content: "
                f"{format_names(selection.conflicts.values())}. Use new keys."
            )
            raise ConflictError(KEY_REUSED_CODE, detail)
        return selection.get_existing_job()

    job_id = await idempotency.create_once(
        identity, get_existing_job, lambda _, job_id: job_id, has_same_content
    )
    return await run_in_threadpool(get_job, state.store, caller, job_id)


async def _build_submission(state: AppState, caller: Identity, parsed: ParsedBatch) -> Submission:
    """Build the batch's rows and job, with the version that serves each instrument."""
    options, saved_batch, receipts = parsed.options, parsed.saved, parsed.selection.build_receipts()
    versions, calibrations, sources = {}, {}, []
    for instrument in dict.fromkeys(chunk.instrument for chunk in saved_batch.chunks):
        choice = options.model_copy(update={"instrument": instrument})
        versions[instrument] = version = await select_version(state, choice, [], caller)
        calibrations[instrument] = await state.calibration_cache.get(version.blob)
        count = sum(chunk.samples for chunk in saved_batch.chunks if chunk.instrument == instrument)
        sources.append({"instrument": instrument, "version": version.number, "samples": count})
    grids = [(calibrations[chunk.instrument], chunk.grid) for chunk in saved_batch.chunks]
    await run_in_threadpool(check_any_grid, grids)
    units = _get_common_units(calibrations.values())
    batch = Batch(
        id=generate_id(),
        name=options.name,
        version_id=versions[saved_batch.chunks[0].instrument].id,
        coverage=options.coverage,
        overview=saved_batch.overview.model_dump(mode="json")
        | {"sources": sources, "units": units, "has_keys": bool(receipts)},
    )
    chunks = [
        BatchChunk(
            batch=batch.id,
            number=number,
            blob=chunk.blob,
            version_id=versions[chunk.instrument].id,
            instrument=chunk.instrument,
        )
        for number, chunk in enumerate(saved_batch.chunks)
    ]
    all_options = [build_prediction_options(version, options) for version in versions.values()]
    spec = BatchJobSpec(
        batch=batch.id,
        name=batch.name,
        chunks=len(chunks),
        samples=saved_batch.overview.samples,
        properties=len(units),
        options=all_options[0],
        others=all_options[1:],
    )
    return Submission(
        BatchHandler(state.store, spec), [batch], chunks, partial(insert_receipts, batch, receipts)
    )


def _get_common_units(calibrations: Iterable[Calibration]) -> dict[str, str | None]:
    """Return each property's unit. It is one export column, so all versions must agree on it."""
    references: dict[str, TargetDescription] = {}
    for calibration in calibrations:
        for name, target in calibration.description.targets.items():
            reference = references.setdefault(name, target)
            if target.unit != reference.unit or not is_same_method(target.method, reference.method):
                raise InputError(
                    "unit_conflict",
                    f"The versions for these instruments predict {name} in different units, or for "
                    "different laboratory methods. Submit one batch per instrument.",
                )
    return {name: target.unit for name, target in references.items()}


def list_batches(
    paginator: Paginator, caller: Identity, model: str | None, search: str | None
) -> Page[BatchResource]:
    query = select(Batch).where(build_visibility_filter(Batch, caller))
    if search:
        query = query.where(Batch.name.icontains(search, autoescape=True))
    if model:
        query = query.join(Version).where(Version.model == model)
    page = paginator.fetch_page(query.order_by(Batch.created_at.desc(), Batch.id), lambda row: row)
    with paginator.state.store.read() as session:
        items = build_batch_resources(session, page.items)
    return Page(items=items, total=page.total, limit=page.limit, offset=page.offset)


def get_batch(store: Store, caller: Identity, batch_id: str) -> BatchResource:
    with store.read() as session:
        batch = get_visible_or_raise(session, Batch, batch_id, caller)
        return build_batch_resources(session, [batch])[0]


def build_batch_resources(session: Session, batches: Sequence[Batch]) -> list[BatchResource]:
    """Combine each row's columns and overview with its check soil signals and addenda."""
    batch_ids = [batch.id for batch in batches]
    snapshots, addenda = get_snapshots(session, batch_ids), get_addenda(session, batch_ids)
    resources = []
    for batch in batches:
        # A batch that was deleted after it was listed has no snapshot.
        signals = (snapshots[batch.id].signals if batch.id in snapshots else None) or []
        version, sample_count = batch.model_version, batch.overview["samples"]
        fields = get_summary_fields(batch) | {
            "signals": [signal for signal in signals if signal["batch"] == batch.id],
            "standing_signals": [signal for signal in signals if signal["batch"] != batch.id],
            "addenda": addenda[batch.id],
            # Defaults for batches whose overview was stored without these two keys.
            "sources": [{"instrument": None, "version": version.number, "samples": sample_count}],
            "units": version.units,
        }
        resources.append(BatchResource.model_validate(fields | batch.overview))
    return resources


def delete_batch(store: Store, caller: Identity, batch_id: str, reason: str | None) -> None:
    """Mark the batch as deleted, then remove its rows.

    Raises:
        ConflictError: If an unfinished job reads the batch.
    """
    with store.write() as session:
        batch = get_visible_or_raise(session, Batch, batch_id, caller)
        check_no_dependent_jobs(session, batch)
        before = {"name": batch.name, "client": batch.client, "samples": batch.overview["samples"]}
        audit.record_entry(
            session,
            caller,
            "batch_deleted",
            batch.id,
            model=batch.model_version.model,
            version=batch.model_version.number,
            before=before,
            reason=reason,
        )
        batch.ready = False
    purge_deleted_batches(store)
