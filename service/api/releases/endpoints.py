"""Endpoints that choose which version serves under each alias and for each instrument."""

from typing import Annotated

from fastapi import Query

from models_store.registry.model_registry import ALIAS_PATTERN, CHAMPION
from service.api.core.app_state import AppStateDep
from service.api.core.auth import ADMIN, CALIBRATE, CallerDep, create_router
from service.api.core.pagination import Page, PaginatorDep
from service.api.core.params import (
    AliasName,
    AuditReasonQuery,
    InstrumentName,
    ModelName,
    VersionRef,
)
from service.api.releases import service
from service.api.releases.schemas import (
    AliasPromotionRequest,
    HistoryEntry,
    PromotionPreview,
    PromotionRequest,
    PromotionResult,
)

router = create_router("/v1/models", "Models")


@router.get("/{name}/versions/{ref}/promotion", openapi_extra=CALIBRATE)
def preview_promotion(
    name: ModelName,
    ref: VersionRef,
    state: AppStateDep,
    caller: CallerDep,
    alias: Annotated[str, Query(pattern=ALIAS_PATTERN)] = CHAMPION,
    instrument: Annotated[str | None, Query(description="Overrides `alias`.")] = None,
) -> PromotionPreview:
    """List what a promotion would change, and the requirements that it does not meet."""
    kind: service.PointerKind = "instrument" if instrument else "alias"
    return service.preview_promotion(state.store, caller, name, ref, kind, instrument or alias)


@router.put("/{name}/aliases/{alias}", openapi_extra=CALIBRATE)
def move_alias(
    name: ModelName,
    alias: AliasName,
    body: AliasPromotionRequest,
    state: AppStateDep,
    caller: CallerDep,
) -> PromotionResult:
    """Promote a version, or roll back to an earlier one. 409 if that violates the model's policy.

    A champion made for another instrument than the current one needs `all_instruments`.
    """
    return service.promote_version(
        state, caller, name, "alias", alias, body, all_instruments=body.all_instruments
    )


@router.delete("/{name}/aliases/{alias}", status_code=204, openapi_extra=ADMIN)
def delete_alias(
    name: ModelName,
    alias: AliasName,
    state: AppStateDep,
    caller: CallerDep,
    reason: AuditReasonQuery = None,
) -> None:
    service.delete_pointer(state, caller, name, "alias", alias, reason)


@router.put("/{name}/instruments/{instrument:path}", openapi_extra=CALIBRATE)
def assign_instrument(
    name: ModelName,
    instrument: InstrumentName,
    body: PromotionRequest,
    state: AppStateDep,
    caller: CallerDep,
) -> PromotionResult:
    """Route the instrument's scans to this version instead of the champion. The policy applies."""
    return service.promote_version(state, caller, name, "instrument", instrument, body)


@router.delete("/{name}/instruments/{instrument:path}", status_code=204, openapi_extra=ADMIN)
def unassign_instrument(
    name: ModelName,
    instrument: InstrumentName,
    state: AppStateDep,
    caller: CallerDep,
    reason: AuditReasonQuery = None,
) -> None:
    """Route the instrument's scans to the champion again."""
    service.delete_pointer(state, caller, name, "instrument", instrument, reason)


@router.get("/{name}/history", openapi_extra=CALIBRATE)
def list_history(name: ModelName, paginator: PaginatorDep) -> Page[HistoryEntry]:
    """List the changes of aliases and instruments, newest first, even of a deleted model."""
    return service.list_history(paginator, name)
