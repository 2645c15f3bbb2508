"""Endpoints that upload, derive, list, export and delete datasets."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from service.api.core import openapi
from service.api.core.app_state import AppStateDep
from service.api.core.auth import ADMIN, CALIBRATE, CallerDep, create_router
from service.api.core.idempotency import IdempotencyDep
from service.api.core.pagination import Page, PaginatorDep
from service.api.core.params import AuditReasonQuery
from service.api.core.uploads import parse_form
from service.api.datasets import service
from service.api.datasets.schemas import (
    DatasetForm,
    DatasetResource,
    DerivationRequest,
    ReferencesForm,
    set_dataset_location,
)
from soilcal.datasets.samples import SampleRow
from soilcal.datasets.summary import Summary

router = create_router("/v1/datasets", "Datasets")


@router.post("", status_code=201, openapi_extra=CALIBRATE | openapi.describe_body(form=DatasetForm))
async def upload_dataset(
    request: Request, response: Response, idempotency: IdempotencyDep
) -> DatasetResource:
    """Create a dataset from instrument files or tables, with the laboratory's values."""
    async with parse_form(request, DatasetForm) as form:
        return set_dataset_location(response, await service.upload_dataset(idempotency, form))


@router.post("/derived", status_code=201, openapi_extra=CALIBRATE)
async def derive_dataset(
    body: DerivationRequest, response: Response, idempotency: IdempotencyDep
) -> DatasetResource:
    """Create a dataset by merging datasets, filtering samples and correcting values."""
    return set_dataset_location(response, await service.derive_dataset(idempotency, body))


@router.post(
    "/{dataset_id}/references",
    status_code=201,
    openapi_extra=CALIBRATE | openapi.describe_body(form=ReferencesForm),
)
async def add_references(
    dataset_id: str, request: Request, response: Response, idempotency: IdempotencyDep
) -> DatasetResource:
    """Create a dataset by joining a table of laboratory values to this one, on sample id."""
    # An unknown dataset is rejected before the upload is read.
    parent = await run_in_threadpool(service.get_dataset_row, idempotency.state.store, dataset_id)
    async with parse_form(request, ReferencesForm) as form:
        dataset = await service.add_references(idempotency, parent, form)
    return set_dataset_location(response, dataset)


@router.get("", openapi_extra=CALIBRATE)
def list_datasets(paginator: PaginatorDep) -> Page[DatasetResource]:
    """List datasets, newest first."""
    return service.list_datasets(paginator)


@router.get("/{dataset_id}", openapi_extra=CALIBRATE)
def get_dataset(dataset_id: str, state: AppStateDep) -> DatasetResource:
    return service.get_dataset(state.store, dataset_id)


@router.get("/{dataset_id}/summary", openapi_extra=CALIBRATE)
def get_summary(dataset_id: str, state: AppStateDep) -> Summary:
    """Get each property's distribution, and the correlations between properties."""
    return service.get_summary(state.store, dataset_id)


@router.get("/{dataset_id}/samples", openapi_extra=CALIBRATE)
def list_samples(
    dataset_id: str,
    paginator: PaginatorDep,
    search: Annotated[str, Query(max_length=255, description="Part of an id or a label.")] = "",
) -> Page[SampleRow]:
    """List each sample's values and other columns, in the dataset's order."""
    return service.list_samples(paginator, dataset_id, search)


@router.get(
    "/{dataset_id}/export",
    response_class=StreamingResponse,
    responses=openapi.describe_file_response("text/csv"),
    openapi_extra=CALIBRATE,
)
def export_dataset(dataset_id: str, state: AppStateDep) -> StreamingResponse:
    """Download a wide CSV: ascending axis, the dataset's signal, units and laboratory methods."""
    headers = {"Content-Disposition": f'attachment; filename="dataset-{dataset_id}.csv"'}
    content = service.export_dataset(state.store, dataset_id)
    return StreamingResponse(content, headers=headers, media_type="text/csv")


@router.delete("/{dataset_id}", status_code=204, openapi_extra=ADMIN)
def delete_dataset(
    dataset_id: str, state: AppStateDep, caller: CallerDep, reason: AuditReasonQuery = None
) -> None:
    """Delete a dataset, unless a version, a comparison or an unfinished job uses it."""
    service.delete_dataset(state.store, caller, dataset_id, reason)
