"""Endpoints that list, import and delete a model's versions."""

from fastapi import Request, Response

from service.api.core import openapi
from service.api.core.app_state import AppStateDep
from service.api.core.auth import ADMIN, CALIBRATE, PREDICT, CallerDep, create_router
from service.api.core.idempotency import IdempotencyDep
from service.api.core.pagination import Page, PaginatorDep
from service.api.core.params import AuditReasonQuery, ModelName, VersionRef
from service.api.core.uploads import parse_form
from service.api.versions import service
from service.api.versions.schemas import ModelFileForm, VersionResource
from soilcal.model.description import Diagnostics

router = create_router("/v1/models", "Models")


@router.get("/{name}/versions", openapi_extra=PREDICT)
def list_versions(
    name: ModelName, paginator: PaginatorDep, caller: CallerDep
) -> Page[VersionResource]:
    """List the model's versions, newest first."""
    return service.list_versions(paginator, caller, name)


@router.post(
    "/{name}/versions",
    status_code=201,
    openapi_extra=CALIBRATE | openapi.describe_body(form=ModelFileForm),
)
async def import_version(
    name: ModelName, request: Request, response: Response, idempotency: IdempotencyDep
) -> VersionResource:
    """Add an exported version to this model, which is created if it is new."""
    async with parse_form(request, ModelFileForm) as form:
        version = await service.import_version(idempotency, name, form)
    response.headers["Location"] = f"{router.prefix}/{name}/versions/{version.version}"
    return version


@router.get("/{name}/versions/{ref}", openapi_extra=PREDICT)
def get_version(
    name: ModelName, ref: VersionRef, state: AppStateDep, caller: CallerDep
) -> VersionResource:
    """Get a version's recipe, lineage and metrics. A `predict` key gets no sample ids."""
    return service.get_version(state.store, caller, name, ref)


@router.get("/{name}/versions/{ref}/diagnostics", openapi_extra=CALIBRATE)
async def get_diagnostics(name: ModelName, ref: VersionRef, state: AppStateDep) -> Diagnostics:
    """Get each sample's held-out prediction, and the diagnostics of selectors and regressors."""
    return await service.get_diagnostics(state, name, ref)


@router.delete("/{name}/versions/{ref}", status_code=204, openapi_extra=ADMIN)
def delete_version(
    name: ModelName,
    ref: VersionRef,
    state: AppStateDep,
    caller: CallerDep,
    reason: AuditReasonQuery = None,
) -> None:
    """Delete a version, unless it serves or has stored results."""
    service.delete_version(state, caller, name, ref, reason)
