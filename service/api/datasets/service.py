"""Creation, listing, export and deletion of datasets."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from models_store.access import audit
from models_store.access.keys import Identity
from models_store.db.queries import delete_unreferenced, get_or_raise
from models_store.quality.check_soils import CheckSoilIds, get_check_soil_ids
from models_store.registry.datasets import SavedDataset, insert_dataset, load_dataset
from models_store.store import Store
from models_store.tables.datasets import DatasetRow
from service.api.core.idempotency import Idempotency
from service.api.core.pagination import Page, Paginator
from service.api.datasets import tasks
from service.api.datasets.schemas import (
    DatasetForm,
    DatasetResource,
    DerivationRequest,
    ReferencesForm,
)
from soilcal.datasets.derivation import Correction
from soilcal.datasets.lab_methods import expand_method_columns
from soilcal.datasets.samples import SampleRow, get_sample_rows, search_samples
from soilcal.datasets.summary import Summary
from soilcal.formats.writers.wide_csv import write_dataset_csv


async def upload_dataset(idempotency: Idempotency, form: DatasetForm) -> DatasetResource:
    """Create a dataset from uploaded files, excluding the caller's check soils."""
    store, limits = idempotency.state.store, idempotency.state.settings.limits
    name, client = form.name or form.file[0].name, idempotency.caller.client

    def load_check_soil_ids() -> CheckSoilIds:
        with store.read() as session:
            return get_check_soil_ids(session, client)

    def insert_rows(session: Session, saved_dataset: SavedDataset) -> str:
        return insert_dataset(session, saved_dataset, name, client).id

    check_soil_ids = await run_in_threadpool(load_check_soil_ids)
    task = partial(tasks.import_dataset, store.blobs, limits, form, check_soil_ids)
    return await create_dataset(idempotency, form, task, insert_rows)


async def derive_dataset(idempotency: Idempotency, request: DerivationRequest) -> DatasetResource:
    """Create a dataset from `request.parents`, and record each correction in the audit log."""
    store, limits = idempotency.state.store, idempotency.state.settings.limits
    caller, parent_ids = idempotency.caller, dict.fromkeys(request.parents)
    parents = [await run_in_threadpool(get_dataset_row, store, row_id) for row_id in parent_ids]
    name_counts = Counter(row.name for row in parents)
    parents_by_label = {
        row.name if name_counts[row.name] == 1 else f"{row.name} {row.id}": row for row in parents
    }

    def insert_rows(session: Session, derived: tuple[SavedDataset, list[Correction]]) -> str:
        saved_dataset, corrections = derived
        row = insert_dataset(
            session, saved_dataset, request.name, caller.client, parents, request.reason
        )
        record_entry = partial(audit.record_entry, session, caller, reason=request.reason)
        after = {"name": row.name, "parents": ", ".join(parent_ids)}
        record_entry("dataset_derived", row.id, after=after)
        for sample_id, column, old_value, new_value in corrections:
            record_entry(
                "dataset_value_corrected",
                sample_id,
                before={"value": old_value},
                after={"value": new_value, "dataset": row.id, "column": column},
            )
        return row.id

    task = partial(tasks.save_derived_dataset, store.blobs, limits, parents_by_label, request)
    return await create_dataset(idempotency, request, task, insert_rows)


async def add_references(
    idempotency: Idempotency, parent: DatasetRow, form: ReferencesForm
) -> DatasetResource:
    """Create a dataset from `parent` and an uploaded table of laboratory values."""
    state, client = idempotency.state, idempotency.caller.client

    def insert_rows(session: Session, saved_dataset: SavedDataset) -> str:
        return insert_dataset(session, saved_dataset, form.name, client, [parent], form.reason).id

    task = partial(tasks.import_references, state.store.blobs, state.settings.limits, parent, form)
    return await create_dataset(idempotency, form, task, insert_rows)


async def create_dataset[TaskResult](
    idempotency: Idempotency,
    request: BaseModel,
    task: Callable[[], TaskResult],
    insert_rows: Callable[[Session, TaskResult], str],
) -> DatasetResource:
    """Run `task` in the process pool and insert its dataset, once per idempotency key."""
    run_task = partial(idempotency.state.process_pool.run, task)
    dataset_id = await idempotency.create_once(request, run_task, insert_rows)
    return await run_in_threadpool(get_dataset, idempotency.state.store, dataset_id)


def list_datasets(paginator: Paginator) -> Page[DatasetResource]:
    query = select(DatasetRow).order_by(DatasetRow.created_at.desc(), DatasetRow.id)
    return paginator.fetch_page(query, _build_resource)


def get_dataset(store: Store, dataset_id: str) -> DatasetResource:
    return _build_resource(get_dataset_row(store, dataset_id))


def get_dataset_row(store: Store, dataset_id: str) -> DatasetRow:
    with store.read() as session:
        return get_or_raise(session, DatasetRow, dataset_id)


def get_summary(store: Store, dataset_id: str) -> Summary:
    with store.read() as session:
        return Summary.model_validate(get_or_raise(session, DatasetRow, dataset_id).summary)


def list_samples(paginator: Paginator, dataset_id: str, search: str) -> Page[SampleRow]:
    dataset = load_dataset(paginator.state.store, dataset_id)
    rows = search_samples(dataset, search)
    items = get_sample_rows(dataset, rows[paginator.offset :][: paginator.limit])
    return Page(items=items, total=len(rows), limit=paginator.limit, offset=paginator.offset)


def export_dataset(store: Store, dataset_id: str) -> Iterator[bytes]:
    return write_dataset_csv(expand_method_columns(load_dataset(store, dataset_id)))


def delete_dataset(store: Store, caller: Identity, dataset_id: str, reason: str | None) -> None:
    with store.write() as session:
        row = get_or_raise(session, DatasetRow, dataset_id)
        before = {"name": row.name, "samples": row.overview["samples"]}
        delete_unreferenced(session, row)
        audit.record_entry(session, caller, "dataset_deleted", row.id, before=before, reason=reason)


def _build_resource(row: DatasetRow) -> DatasetResource:
    return DatasetResource.model_validate(vars(row) | row.overview)
