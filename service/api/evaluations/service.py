"""Submission, listing and voiding of version tests."""

from functools import partial

from fastapi.concurrency import run_in_threadpool

from models_store.access.keys import Identity
from models_store.db.queries import get_or_raise
from models_store.registry import version_tests
from models_store.registry.datasets import load_dataset
from models_store.registry.model_registry import resolve_version
from models_store.registry.version_tests import select_tests
from models_store.store import Store
from models_store.tables.quality import TestRow
from models_store.tables.registry import Version
from service.api.core.app_state import AppState
from service.api.core.idempotency import Idempotency
from service.api.core.pagination import Page, Paginator
from service.api.evaluations.schemas import VersionTestRequest, VersionTestResource
from service.api.jobs.schemas import JobResource
from service.api.jobs.service import submit_job
from soilcal.model.description import Description
from soilcal.quality.version_test import get_reference_columns
from worker.jobs.version_test import VersionTestHandler, VersionTestJobSpec


async def submit_test(
    idempotency: Idempotency, name: str, ref: str, request: VersionTestRequest
) -> JobResource:
    """Submit a test job, after checking that the dataset has values to test the version on."""
    store = idempotency.state.store

    def build_spec() -> VersionTestJobSpec:
        with store.read() as session:
            version = resolve_version(session, name, ref)
            targets = Description.model_validate(version.description).targets
        get_reference_columns(targets, load_dataset(store, request.dataset))
        return VersionTestJobSpec(
            **dict(request), model=name, version=version.number, version_id=version.id
        )

    return await submit_job(
        idempotency, VersionTestHandler, request, partial(run_in_threadpool, build_spec)
    )


def list_version_tests(paginator: Paginator, name: str, ref: str) -> Page[VersionTestResource]:
    with paginator.state.store.read() as session:
        query = select_tests().where(TestRow.version_id == resolve_version(session, name, ref).id)
    return paginator.fetch_page(query, _build_resource)


def list_tests(paginator: Paginator, name: str | None) -> Page[VersionTestResource]:
    query = select_tests().join(Version).where(Version.model == name) if name else select_tests()
    return paginator.fetch_page(query, _build_resource)


def get_test(store: Store, test_id: str) -> VersionTestResource:
    with store.read() as session:
        return _build_resource(get_or_raise(session, TestRow, test_id))


def void_test(state: AppState, caller: Identity, test_id: str, reason: str) -> VersionTestResource:
    with state.store.write() as session:
        test = _build_resource(version_tests.void_test(session, test_id, caller, reason))
    state.version_cache.clear()
    return test


def _build_resource(row: TestRow) -> VersionTestResource:
    version_fields = {"model": row.version.model, "version": row.version.number}
    return VersionTestResource.model_validate(vars(row) | row.outcome | version_fields)
