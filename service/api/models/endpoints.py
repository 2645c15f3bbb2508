"""Endpoints that list and delete models, and allow their offline use."""

from typing import Annotated

from fastapi import Query

from service.api.core.app_state import AppStateDep
from service.api.core.auth import ADMIN, CALIBRATE, PREDICT, CallerDep, create_router
from service.api.core.pagination import Page, PaginatorDep
from service.api.core.params import AuditReasonQuery, ModelName
from service.api.models import service
from service.api.models.schemas import ModelResource, OfflineSetting, OfflineUpdate

router = create_router("/v1/models", "Models")


@router.get("", openapi_extra=PREDICT)
def list_models(paginator: PaginatorDep) -> Page[ModelResource]:
    """List models, ordered by name."""
    return service.list_models(paginator)


@router.get("/{name}", openapi_extra=PREDICT)
def get_model(name: ModelName, state: AppStateDep) -> ModelResource:
    return service.get_model(state.store, name)


@router.put("/{name}/offline", openapi_extra=CALIBRATE)
def set_offline(
    name: ModelName, body: OfflineUpdate, state: AppStateDep, caller: CallerDep
) -> OfflineSetting:
    """Allow or forbid `predict` keys to download the released versions as ONNX.

    A file has no sample ids, but can contain the calibration's spectra and laboratory values.
    Disabling does not affect files that were already downloaded.
    """
    return service.set_offline(state.store, caller, name, body)


@router.delete("/{name}", status_code=204, openapi_extra=ADMIN)
def delete_model(
    name: ModelName,
    state: AppStateDep,
    caller: CallerDep,
    reason: AuditReasonQuery = None,
    serving: Annotated[bool, Query(description="Delete it even if a version serves.")] = False,
) -> None:
    """Delete a model and its versions, unless one serves or has stored results.

    The model's policy and history remain.
    """
    service.delete_model(state, caller, name, reason, serving=serving)
