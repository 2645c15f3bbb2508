"""Listing, import and deletion of versions."""

from functools import partial
from typing import cast

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select
from sqlalchemy.orm import Session, object_session

from models_store.access.keys import Identity
from models_store.db.queries import get_or_raise
from models_store.registry import model_file, model_registry
from models_store.registry.version_tests import describe_version
from models_store.store import Store
from models_store.tables.registry import Model, Version
from service.api.core.app_state import AppState
from service.api.core.idempotency import Idempotency
from service.api.core.pagination import Page, Paginator
from service.api.versions.schemas import ModelFileForm, VersionResource
from soilcal.model.description import Description, Diagnostics
from soilcal.model.model_file import Origin


def list_versions(paginator: Paginator, caller: Identity, name: str) -> Page[VersionResource]:
    with paginator.state.store.read() as session:
        get_or_raise(session, Model, name)
    query = select(Version).where(Version.model == name).order_by(Version.number.desc())
    return paginator.fetch_page(query, partial(_build_resource, caller))


def get_version(store: Store, caller: Identity, name: str, ref: str) -> VersionResource:
    with store.read() as session:
        return _build_resource(caller, model_registry.resolve_version(session, name, ref))


async def get_diagnostics(state: AppState, name: str, ref: str) -> Diagnostics:
    version = await state.version_cache.get((name, ref))
    return (await state.calibration_cache.get(version.blob)).diagnostics


async def import_version(
    idempotency: Idempotency, name: str, form: ModelFileForm
) -> VersionResource:
    """Add the uploaded model file as the next version of the model `name`."""
    state, caller = idempotency.state, idempotency.caller

    def insert_version(session: Session, imported: tuple[str, Description, Origin]) -> str:
        blob, description, origin = imported
        version = model_registry.add_version(
            session, name, blob, description, caller, origin=origin.model_dump(mode="json")
        )
        return str(version.number)

    task = partial(model_file.import_model_file, state.store.blobs, form.file[0].path)
    ref = await idempotency.create_once(form, partial(state.process_pool.run, task), insert_version)
    return await run_in_threadpool(get_version, state.store, caller, name, ref)


def delete_version(
    state: AppState, caller: Identity, name: str, ref: str, reason: str | None
) -> None:
    with state.store.write() as session:
        version = model_registry.lock_version(session, name, ref)
        model_registry.delete_version(session, version, caller, reason)
    state.version_cache.clear()


def _build_resource(caller: Identity, version: Version) -> VersionResource:
    """Build the response for `version`, without sample details unless `caller` may calibrate."""
    session = cast(Session, object_session(version))
    registry_fields = {
        "version": version.number,
        "aliases": [alias.name for alias in version.aliases],
        "instruments": [assignment.name for assignment in version.instruments],
        "parent": (version.description.get("adaptation") or {}).get("parent"),
        "approved_by": [approval.client for approval in version.approvals],
        "released": model_registry.is_released(session, version),
    }
    description = describe_version(session, version)
    resource = VersionResource.model_validate(dict(description) | vars(version) | registry_fields)
    if not caller.has_role("calibrate"):
        resource.remove_sample_details()
    return resource
