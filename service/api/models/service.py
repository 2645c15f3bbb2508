"""Listing and deletion of models, and their offline setting."""

from sqlalchemy import select
from sqlalchemy.orm import selectinload

from models_store.access.keys import Identity
from models_store.db.queries import get_or_raise
from models_store.registry import model_registry
from models_store.registry.policies import PolicyRequirements
from models_store.store import Store
from models_store.tables.registry import Model, Version
from service.api.core.app_state import AppState
from service.api.core.pagination import Page, Paginator
from service.api.models.schemas import ModelResource, OfflineSetting, OfflineUpdate


def list_models(paginator: Paginator) -> Page[ModelResource]:
    load_versions = selectinload(Model.versions).options(
        selectinload(Version.aliases), selectinload(Version.instruments)
    )
    query = select(Model).options(load_versions, selectinload(Model.policy)).order_by(Model.name)
    return paginator.fetch_page(query, _build_resource)


def get_model(store: Store, name: str) -> ModelResource:
    with store.read() as session:
        return _build_resource(get_or_raise(session, Model, name))


def set_offline(store: Store, caller: Identity, name: str, update: OfflineUpdate) -> OfflineSetting:
    with store.write() as session:
        model_registry.set_offline(session, name, update.enabled, caller, update.reason)
    return OfflineSetting(enabled=update.enabled)


def delete_model(
    state: AppState, caller: Identity, name: str, reason: str | None, *, serving: bool
) -> None:
    with state.store.write() as session:
        model_registry.delete_model(session, name, caller, reason, serving=serving)
    state.version_cache.clear()


def _build_resource(model: Model) -> ModelResource:
    aliases = {alias.name: version for version in model.versions for alias in version.aliases}
    current_version = aliases.get(model_registry.CHAMPION) or next(reversed(model.versions), None)
    return ModelResource(
        name=model.name,
        versions=[version.number for version in model.versions],
        aliases={alias: version.number for alias, version in aliases.items()},
        instruments={
            assignment.name: version.number
            for version in model.versions
            for assignment in version.instruments
        },
        targets=current_version.units if current_version else {},
        policy=PolicyRequirements.model_validate(model.policy.requirements if model.policy else {}),
        offline=model.offline,
        created_at=model.created_at,
    )
