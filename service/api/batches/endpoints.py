"""Endpoints that submit, list and delete batches."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from models_store.registry.model_registry import REF_PATTERN
from service.api.batches import service, tasks
from service.api.batches.deduplication import SampleSelection
from service.api.batches.responses import BatchSubmission
from service.api.batches.schemas import BatchOptions, BatchRequest, BatchResource
from service.api.core import openapi
from service.api.core.app_state import AppState, AppStateDep
from service.api.core.auth import ADMIN, PREDICT, CallerDep, create_router, is_multipart
from service.api.core.errors import as_request_errors
from service.api.core.fingerprints import compute_fingerprint
from service.api.core.idempotency import Idempotency, IdempotencyDep
from service.api.core.pagination import Page, PaginatorDep
from service.api.core.params import AuditReasonQuery
from service.api.core.request_body import read_body_chunks
from service.api.core.samples import Instrument
from service.api.core.uploads import File, Form, parse_form
from service.api.jobs.schemas import set_job_location
from soilcal.formats.scans import ReadOptions

router = create_router("/v1/batches", "Batches")


class BatchForm(Form, ReadOptions, BatchOptions):
    file: list[File]
    crs: str | None = Field(None, max_length=64, description="The CRS of projected coordinates.")


@router.post(
    "",
    status_code=202,
    openapi_extra=PREDICT | openapi.describe_body(json=BatchRequest, form=BatchForm),
)
async def submit_batch(
    request: Request,
    response: Response,
    idempotency: IdempotencyDep,
    version: Annotated[str | None, Query(pattern=REF_PATTERN)] = None,
    coverage: Annotated[float | None, Query(gt=0, lt=1)] = None,
    extrapolate: bool | None = None,
    instrument: Instrument = None,
) -> BatchSubmission:
    """Submit spectra for prediction. Takes the input of `predict`, plus `model`.

    The job's result is `{batch}`. Rows with the same id, instrument, depth, sampling date and
    position are averaged. A sample whose `idempotency_key` is in use is not stored again.
    """
    query = {
        "version": version,
        "coverage": coverage,
        "extrapolate": extrapolate,
        "instrument": instrument,
    }
    parse_body = await _create_body_parser(request, idempotency, instrument)
    submission = await service.submit_batch(idempotency, parse_body, query)
    set_job_location(response, submission)
    return submission


@router.get("", openapi_extra=PREDICT)
def list_batches(
    paginator: PaginatorDep,
    caller: CallerDep,
    model: str | None = None,
    search: Annotated[str | None, Query(max_length=255, description="Part of a name.")] = None,
) -> Page[BatchResource]:
    """List finished batches, newest first. A `predict` key sees only its own client's."""
    return service.list_batches(paginator, caller, model, search)


@router.get("/{batch_id}", openapi_extra=PREDICT)
def get_batch(batch_id: str, state: AppStateDep, caller: CallerDep) -> BatchResource:
    return service.get_batch(state.store, caller, batch_id)


@router.delete("/{batch_id}", status_code=204, openapi_extra=ADMIN)
def delete_batch(
    batch_id: str, state: AppStateDep, caller: CallerDep, reason: AuditReasonQuery = None
) -> None:
    """Delete a batch with its results and laboratory values. Fails while a job reads it."""
    service.delete_batch(state.store, caller, batch_id, reason)


async def _create_body_parser(
    request: Request, idempotency: Idempotency, instrument: str | None
) -> Callable[[], Awaitable[tasks.ParsedBatch]]:
    """Return a function that parses the body in a subprocess, which writes the spectra to blobs.

    For a JSON body, it can be called repeatedly.
    """
    state, needs_fingerprint = idempotency.state, idempotency.has_key
    if is_multipart(request):
        return partial(_parse_files, request, state, instrument, needs_fingerprint)
    chunks = await read_body_chunks(request)
    arguments = state.settings, idempotency.caller.client, instrument, needs_fingerprint

    async def parse_json() -> tasks.ParsedBatch:
        task = partial(tasks.parse_json_batch, *arguments)
        with as_request_errors():
            return await state.process_pool.parse_body(task, chunks.copy())

    return parse_json


async def _parse_files(
    request: Request, state: AppState, instrument: str | None, needs_fingerprint: bool
) -> tasks.ParsedBatch:
    blobs, limits = state.store.blobs, state.settings.limits
    async with parse_form(request, BatchForm) as form:
        read_options = ReadOptions(**form.model_dump(include=set(ReadOptions.model_fields)))
        arguments = form.file, read_options, form.instrument or instrument, form.crs
        digest = await run_in_threadpool(compute_fingerprint, form) if needs_fingerprint else ""
        parse_files = partial(tasks.parse_file_batch, blobs, limits, *arguments)
        saved_batch = await state.process_pool.run(parse_files)
        return tasks.ParsedBatch(form.extract_options(), saved_batch, digest, SampleSelection())
