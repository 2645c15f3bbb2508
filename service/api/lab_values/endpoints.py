"""Endpoints that import laboratory values, and add them to a dataset."""

from functools import partial

from fastapi import Request, Response
from pydantic import Field

from models_store.lab_values.importing import LabValueImportResult
from service.api.core import openapi
from service.api.core.app_state import AppStateDep
from service.api.core.auth import CALIBRATE, PREDICT, CallerDep, create_router, is_multipart
from service.api.core.errors import as_request_errors
from service.api.core.idempotency import IdempotencyDep
from service.api.core.request_body import read_body_chunks
from service.api.core.uploads import File, Form, parse_form
from service.api.datasets.schemas import DatasetResource, set_dataset_location
from service.api.lab_values import service, tasks
from service.api.lab_values.schemas import (
    DatasetExtensionRequest,
    LabImportOptions,
    LabValuesRequest,
)

router = create_router("/v1", "Laboratory values")


class LabValuesForm(Form, LabImportOptions):
    file: list[File] = Field(max_length=1, description="A table of ids and values.")
    id_column: str | None = None
    sheet: str | None = Field(default=None, description="The worksheet to read from a workbook.")


@router.post(
    "/lab-values",
    openapi_extra=PREDICT | openapi.describe_body(json=LabValuesRequest, form=LabValuesForm),
)
async def import_lab_values(
    request: Request, state: AppStateDep, caller: CallerDep
) -> LabValueImportResult:
    """Attach laboratory values to stored results. Sending the same values again changes nothing."""
    if not is_multipart(request):
        import_json = partial(tasks.import_json, state.settings, caller)
        with as_request_errors():
            return await state.process_pool.parse_body(import_json, await read_body_chunks(request))
    async with parse_form(request, LabValuesForm) as form:
        options = LabImportOptions(**form.model_dump(include=set(LabImportOptions.model_fields)))
        import_file = partial(tasks.import_file, state.settings, caller, options, form.file[0])
        return await state.process_pool.run(partial(import_file, form.id_column, form.sheet))


@router.post("/datasets/{dataset_id}/lab-values", status_code=201, openapi_extra=CALIBRATE)
async def add_lab_values_to_dataset(
    dataset_id: str, body: DatasetExtensionRequest, response: Response, idempotency: IdempotencyDep
) -> DatasetResource:
    """Create a dataset from this one plus the stored spectra that have laboratory values."""
    dataset = await service.create_extended_dataset(idempotency, dataset_id, body)
    return set_dataset_location(response, dataset)
