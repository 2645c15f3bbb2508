"""Model metadata, and dispatch of inference: small bodies to the batcher, others to the pool."""

from functools import partial

from models_store.access.keys import Identity
from service.api.core.app_state import AppState
from service.api.core.concurrency_limits import MAX_INLINE_BODY_BYTES
from service.api.inference import tasks, tensors
from service.api.inference.schemas import (
    OUTPUT_DATATYPES,
    InferenceModelMetadata,
    InferenceModelReadiness,
    TensorMetadata,
)


async def get_model_metadata(
    state: AppState, caller: Identity, name: str, ref: str
) -> InferenceModelMetadata:
    version, model = await state.load_authorized_model(caller, name, ref)
    input_shape, output_shape = [-1, len(model.mean.grid)], [-1, len(model.predictors)]
    return InferenceModelMetadata(
        name=name,
        versions=[str(version.number)],
        platform="soilcal",
        inputs=[TensorMetadata(name="spectra", datatype="FP64", shape=input_shape)],
        outputs=[
            TensorMetadata(name=output_name, datatype=datatype, shape=output_shape)
            for output_name, datatype in OUTPUT_DATATYPES.items()
        ],
    )


async def check_model_readiness(
    state: AppState, caller: Identity, name: str, ref: str
) -> InferenceModelReadiness:
    """Load the version into the cache, or raise the error that inference would raise."""
    await state.load_authorized_model(caller, name, ref)
    return InferenceModelReadiness(name=name, ready=True)


async def run_inference(
    state: AppState,
    caller: Identity,
    name: str,
    ref: str,
    json_length: str | None,
    chunks: list[bytes],
) -> tensors.EncodedResponse:
    """Predict the request body in `chunks` with the version `ref` of the model `name`."""
    if sum(map(len, chunks)) > MAX_INLINE_BODY_BYTES:
        task = partial(tasks.run_inference, state.settings, caller, name, ref, json_length)
        return await state.process_pool.parse_body(task, chunks)
    request, values = tensors.decode_request(state.settings, b"".join(chunks), json_length)
    version, model = await state.load_authorized_model(
        caller, name, ref, request.parameters.instrument
    )
    results = await state.prediction_batcher.submit_request(
        tensors.make_samples(values, model), model, request.parameters.apply_to(version.options)
    )
    return tensors.encode_response(request, results)
