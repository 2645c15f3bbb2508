"""Creation of a dataset that includes stored spectra with laboratory values."""

from functools import partial

from fastapi.concurrency import run_in_threadpool
from sqlalchemy.orm import Session

from models_store.registry.datasets import SavedDataset, insert_dataset
from service.api.core.idempotency import Idempotency
from service.api.datasets.schemas import DatasetResource
from service.api.datasets.service import create_dataset, get_dataset_row
from service.api.lab_values.schemas import DatasetExtensionRequest
from service.api.lab_values.tasks import add_analysed_samples


async def create_extended_dataset(
    idempotency: Idempotency, parent_id: str, request: DatasetExtensionRequest
) -> DatasetResource:
    state, client = idempotency.state, idempotency.caller.client
    parent = await run_in_threadpool(get_dataset_row, state.store, parent_id)

    def insert_row(session: Session, saved_dataset: SavedDataset) -> str:
        return insert_dataset(
            session, saved_dataset, request.name, client, [parent], request.reason
        ).id

    task = partial(add_analysed_samples, state.settings, parent.id, request)
    return await create_dataset(idempotency, request, task, insert_row)
