"""The Open Inference Protocol's metadata and inference routes. `health.py` has its probes."""

from importlib import metadata

from fastapi import Request, Response

from models_store.registry.model_registry import CHAMPION
from service.api.core import openapi
from service.api.core.app_state import AppStateDep
from service.api.core.auth import PREDICT, CallerDep, ReadOnlyRoute, create_router
from service.api.core.downloads import BINARY_MEDIA_TYPE
from service.api.core.errors import INFERENCE_ERROR_RESPONSES, INFERENCE_PREFIX, as_request_errors
from service.api.core.params import ModelName, VersionRef
from service.api.core.request_body import read_body_chunks
from service.api.inference import service
from service.api.inference.schemas import (
    InferenceModelMetadata,
    InferenceModelReadiness,
    InferenceRequest,
    InferenceResponse,
    InferenceServerMetadata,
)
from service.api.inference.tensors import JSON_LENGTH_HEADER

router = create_router(INFERENCE_PREFIX, "Open Inference Protocol", ReadOnlyRoute)
router.responses = INFERENCE_ERROR_RESPONSES

INFERENCE_EXTRA = PREDICT | openapi.describe_body(json=InferenceRequest) | {"x-takes-spectra": True}


@router.get("", openapi_extra=PREDICT)
def get_inference_server() -> InferenceServerMetadata:
    """Get the server's name, release and protocol extensions."""
    return InferenceServerMetadata(
        name="soilcal", version=metadata.version("soilcal"), extensions=["binary_tensor_data"]
    )


@router.get("/models/{name}", openapi_extra=PREDICT)
async def get_inference_model(
    name: ModelName, state: AppStateDep, caller: CallerDep
) -> InferenceModelMetadata:
    """Get the input and output tensors of the champion."""
    return await service.get_model_metadata(state, caller, name, CHAMPION)


@router.get("/models/{name}/versions/{ref}", openapi_extra=PREDICT)
async def get_inference_version(
    name: ModelName, ref: VersionRef, state: AppStateDep, caller: CallerDep
) -> InferenceModelMetadata:
    """Get the input and output tensors of a version."""
    return await service.get_model_metadata(state, caller, name, ref)


@router.get("/models/{name}/ready", openapi_extra=PREDICT)
async def check_model_readiness(
    name: ModelName, state: AppStateDep, caller: CallerDep
) -> InferenceModelReadiness:
    """Check that the key can predict with the champion."""
    return await service.check_model_readiness(state, caller, name, CHAMPION)


@router.get("/models/{name}/versions/{ref}/ready", openapi_extra=PREDICT)
async def check_version_readiness(
    name: ModelName, ref: VersionRef, state: AppStateDep, caller: CallerDep
) -> InferenceModelReadiness:
    """Check that the key can predict with a version."""
    return await service.check_model_readiness(state, caller, name, ref)


@router.post(
    "/models/{name}/infer",
    response_model=InferenceResponse,
    responses=openapi.describe_file_response(BINARY_MEDIA_TYPE),
    openapi_extra=INFERENCE_EXTRA,
)
async def infer_with_model(
    name: ModelName, request: Request, state: AppStateDep, caller: CallerDep
) -> Response:
    """Predict with the champion, as `/predict` does, with the ONNX file's input and outputs."""
    return await infer_with_version(name, CHAMPION, request, state, caller)


@router.post(
    "/models/{name}/versions/{ref}/infer",
    response_model=InferenceResponse,
    responses=openapi.describe_file_response(BINARY_MEDIA_TYPE),
    openapi_extra=INFERENCE_EXTRA,
)
async def infer_with_version(
    name: ModelName, ref: VersionRef, request: Request, state: AppStateDep, caller: CallerDep
) -> Response:
    """Predict with a version, as `/predict` does, with the ONNX file's input and outputs."""
    json_length, chunks = request.headers.get(JSON_LENGTH_HEADER), await read_body_chunks(request)
    with as_request_errors():
        encoded = await service.run_inference(state, caller, name, ref, json_length, chunks)
    if not encoded.binary_data:
        return Response(encoded.json, media_type="application/json")
    headers = {JSON_LENGTH_HEADER: str(len(encoded.json))}
    return Response(b"".join(encoded), headers=headers, media_type=BINARY_MEDIA_TYPE)
