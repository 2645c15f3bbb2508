"""Endpoints that download a version, as a model file or as ONNX."""

from typing import Annotated, Literal

from fastapi import Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from service.api.core import openapi
from service.api.core.app_state import AppStateDep
from service.api.core.auth import PREDICT, CallerDep, create_router, release_request_slot
from service.api.core.downloads import BINARY_MEDIA_TYPE, send_blob
from service.api.core.params import ModelName, VersionRef
from service.api.core.samples import Instrument
from service.api.versions import export_service
from soilcal.model.onnx_metadata import OnnxMetadata

router = create_router("/v1/models", "Models")

FILE_RESPONSE = openapi.describe_file_response(BINARY_MEDIA_TYPE)[200]


@router.get(
    "/{name}/versions/{ref}/export",
    response_class=Response,
    responses={
        200: FILE_RESPONSE,
        206: FILE_RESPONSE | {"description": "The part of the ONNX file that `Range` selects"},
        304: {"description": "The ONNX file has an ETag of `If-None-Match`"},
    },
    openapi_extra=PREDICT,
)
async def export_version(
    name: ModelName,
    ref: VersionRef,
    request: Request,
    state: AppStateDep,
    caller: CallerDep,
    output_format: Annotated[Literal["soilcal", "onnx"], Query(alias="format")] = "soilcal",
    include_samples: Annotated[
        bool, Query(description="Include the sample ids and per-sample diagnostics.")
    ] = False,
    if_none_match: Annotated[
        str, Header(description="The `ETag` of an ONNX file that the client already has.")
    ] = "",
) -> Response:
    """Download the version as one file.

    `soilcal` is for Python or another server, and needs the role `calibrate`. `onnx` is for a
    device, and resumes with `Range` and `If-Range`. A `predict` key can download it only if the
    version is released and the model's `offline` is true.

    Local models, Gaussian processes and Cubist with neighbours need the calibration's spectra and
    laboratory values to predict, so their files contain those, without ids.
    """
    if output_format == "onnx":
        filename, path = await export_service.export_onnx_file(
            state, caller, name, ref, include_samples
        )
        await release_request_slot(request)
        return send_blob(path, filename, if_none_match)
    filename, content = await run_in_threadpool(
        export_service.export_model_file, state.store, caller, name, ref, include_samples
    )
    headers = {"Content-Disposition": f'attachment; filename="{filename}"'}
    return Response(content, headers=headers, media_type=BINARY_MEDIA_TYPE)


@router.get("/{name}/versions/{ref}/metadata", openapi_extra=PREDICT)
async def get_onnx_metadata(
    name: ModelName,
    ref: VersionRef,
    state: AppStateDep,
    caller: CallerDep,
    instrument: Annotated[
        Instrument, Query(description="Its assigned version replaces the champion.")
    ] = None,
) -> OnnxMetadata:
    """Get the ONNX file's metadata, which also describes the Open Inference Protocol's tensors."""
    return await export_service.get_onnx_metadata(state, caller, name, ref, instrument)
