"""Promotions, withdrawals, release policies and approvals."""

from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from models_store.access.keys import Identity
from models_store.db.queries import get_or_raise
from models_store.errors import ConflictError
from models_store.registry import model_registry, policies
from models_store.registry.model_registry import CHAMPION, MOVE_ACTIONS, find_pointer_version
from models_store.registry.policies import PolicyRequirements
from models_store.registry.version_changes import (
    VersionChange,
    find_instrument_conflict,
    list_changes,
)
from models_store.registry.version_tests import describe_version
from models_store.store import Store
from models_store.tables.audit import AuditEntry
from models_store.tables.registry import Alias, InstrumentAssignment, Model, Version, VersionPointer
from service.api.core.app_state import AppState
from service.api.core.errors import HttpError
from service.api.core.pagination import Page, Paginator
from service.api.releases.schemas import (
    HistoryEntry,
    PolicyUpdate,
    PromotionPreview,
    PromotionRequest,
    PromotionResult,
)
from service.api.versions.schemas import VersionResource
from service.api.versions.service import get_version

PointerKind = Literal["alias", "instrument"]
POINTER_TABLES: dict[PointerKind, type[VersionPointer]] = {
    "alias": Alias,
    "instrument": InstrumentAssignment,
}


def preview_promotion(
    store: Store, caller: Identity, name: str, ref: str, kind: PointerKind, pointer_name: str
) -> PromotionPreview:
    with store.read() as session:
        version = model_registry.resolve_version(session, name, ref)
        return _build_preview(session, caller, version, kind, pointer_name)


def promote_version(
    state: AppState,
    caller: Identity,
    name: str,
    kind: PointerKind,
    pointer_name: str,
    request: PromotionRequest,
    *,
    all_instruments: bool = False,
) -> PromotionResult:
    """Point the alias or instrument `pointer_name` at a version of the model `name`.

    Raises:
        ConflictError: If the policy is not met, or if a new champion is for another instrument
            and `all_instruments` is false.
    """
    with state.store.write() as session:
        version = model_registry.lock_version(session, name, str(request.version))
        preview = _build_preview(session, caller, version, kind, pointer_name)
        entry = model_registry.promote_version(
            session, version, POINTER_TABLES[kind], pointer_name, caller, request.reason
        )
        # Raised after the policy's errors, which take precedence. It rolls the promotion back.
        if preview.instrument_conflict and not all_instruments:
            raise ConflictError(
                "instrument_required",
                f"Which instrument is version {version.number} for? {preview.instrument_conflict} "
                f"Promote it with PUT /v1/models/{name}/instruments/INSTRUMENT, or set "
                "`all_instruments` to true.",
            )
    state.version_cache.clear()
    return PromotionResult(**dict(_build_history_entry(entry)), changes=preview.changes)


def delete_pointer(
    state: AppState,
    caller: Identity,
    name: str,
    kind: PointerKind,
    pointer_name: str,
    reason: str | None,
) -> None:
    """Remove an alias or an instrument assignment from the model `name`."""
    table = POINTER_TABLES[kind]
    with state.store.write() as session:
        model_registry.delete_pointer(session, name, table, pointer_name, caller, reason)
    state.version_cache.clear()


def list_history(paginator: Paginator, name: str) -> Page[HistoryEntry]:
    query = select(AuditEntry).where(AuditEntry.model == name, AuditEntry.action.in_(MOVE_ACTIONS))
    page = paginator.fetch_page(query.order_by(AuditEntry.id.desc()), _build_history_entry)
    if not page.total:
        with paginator.state.store.read() as session:
            get_or_raise(session, Model, name)
    return page


def get_policy(store: Store, name: str) -> PolicyRequirements:
    with store.read() as session:
        get_or_raise(session, Model, name)
        return policies.get_requirements(session, name)


def set_policy(
    state: AppState, caller: Identity, name: str, update: PolicyUpdate
) -> PolicyRequirements:
    with state.store.write() as session:
        model_registry.lock_or_create_model(session, name)
        enabled_names = policies.get_requirements(session, name).get_enabled_names()
        removed_names = sorted(enabled_names - update.get_enabled_names())
        if removed_names and not caller.has_role("admin"):
            detail = f"Only an admin may remove {', '.join(removed_names)} from the policy."
            raise HttpError(403, "forbidden", detail)
        policies.set_requirements(session, name, update, caller, update.reason)
        requirements = policies.get_requirements(session, name)
    state.version_cache.clear()
    return requirements


def approve_version(
    state: AppState, caller: Identity, name: str, ref: str, reason: str | None
) -> VersionResource:
    with state.store.write() as session:
        version = model_registry.lock_version(session, name, ref)
        if policies.is_created_by(version, caller):
            detail = f"{caller.client!r} made this version, so another client has to approve it."
            raise ConflictError("second_person_required", detail)
        policies.approve_version(session, version, caller, reason)
    state.version_cache.clear()
    return get_version(state.store, caller, name, str(version.number))


def _build_history_entry(entry: AuditEntry) -> HistoryEntry:
    pointer = {entry.action.removesuffix("_moved"): entry.subject}
    fields = {name: getattr(entry, name, None) for name in HistoryEntry.model_fields}
    previous = {"previous": entry.before and entry.before["version"]}
    return HistoryEntry.model_validate(fields | pointer | previous)


def _build_preview(
    session: Session, caller: Identity, version: Version, kind: PointerKind, pointer_name: str
) -> PromotionPreview:
    name, instrument = version.model, pointer_name if kind == "instrument" else None
    previous = find_pointer_version(session, name, POINTER_TABLES[kind], pointer_name)
    if kind == "instrument":
        previous = previous or find_pointer_version(session, name, Alias, CHAMPION)
    old = describe_version(session, previous) if previous else None
    new, conflict = describe_version(session, version), None
    changes = list_changes(old, new, instrument)
    if (kind, pointer_name) == ("alias", CHAMPION):
        cause = old and find_instrument_conflict(old, new)
        if cause and previous and previous.id != version.id:
            conflict = (
                f"{cause} As the champion, it may reject the scans that version "
                f"{previous.number} serves now."
            )
        query = select(InstrumentAssignment.name, Version.number).join(Version)
        query = query.where(InstrumentAssignment.model == name, Version.id != version.id)
        for instrument, number in session.execute(query.order_by(InstrumentAssignment.name)):
            message = f"Scans from {instrument} still go to version {number}."
            changes.append(VersionChange(code="instrument_unchanged", message=message))
    return PromotionPreview(
        previous=previous.number if previous else None,
        changes=changes,
        obstacles=policies.find_violations(session, version, caller),
        instrument_conflict=conflict,
    )
