"""Endpoints that inspect files before an upload, and preview a dataset's spectra."""

from functools import partial

from fastapi import Request

from service.api.core import openapi
from service.api.core.app_state import AppStateDep
from service.api.core.auth import CALIBRATE, PREDICT, create_router
from service.api.core.uploads import parse_form
from service.api.datasets.preview_schemas import InspectionForm, PreviewRequest, SpectraPreview
from service.api.datasets.preview_service import preview_spectra
from soilcal.datasets.inspection import Inspection, inspect_files

router = create_router("/v1", "Datasets")


@router.post("/inspections", openapi_extra=PREDICT | openapi.describe_body(form=InspectionForm))
async def inspect_upload(request: Request, state: AppStateDep) -> Inspection:
    """List the samples, columns, sheets and replicate groups in files. Nothing is stored."""
    async with parse_form(request, InspectionForm) as form:
        task = partial(inspect_files, form.file, form, state.settings.limits)
        return await state.process_pool.run(task)


@router.get("/datasets/{dataset_id}/spectra", openapi_extra=CALIBRATE)
def get_spectra(dataset_id: str, state: AppStateDep) -> SpectraPreview:
    """Get up to 40 spectra, with up to 600 bands each, for plotting."""
    return preview_spectra(state.store, dataset_id, [])


@router.post("/datasets/{dataset_id}/preview", openapi_extra=CALIBRATE)
def preview_preprocessing(
    dataset_id: str, body: PreviewRequest, state: AppStateDep
) -> SpectraPreview:
    """Get the same spectra as `/spectra`, after preprocessing. Nothing is stored."""
    return preview_spectra(state.store, dataset_id, body.preprocess)
