"""Inference on large bodies, run in the process pool."""

from models_store.access.keys import Identity
from models_store.settings import Settings
from service.api.inference.tensors import (
    EncodedResponse,
    decode_request,
    encode_response,
    make_samples,
)
from service.api.predictions.schemas import PredictParams
from service.api.predictions.tasks import predict_by_instrument


def run_inference(
    settings: Settings,
    caller: Identity,
    name: str,
    ref: str,
    json_length: str | None,
    body: bytes,
) -> EncodedResponse:
    request, values = decode_request(settings, body, json_length)
    params = PredictParams(name=name, version=ref, **dict(request.parameters))
    results = predict_by_instrument(
        settings,
        caller,
        params,
        [params.instrument] * len(values),
        lambda rows, model, options: make_samples(values[rows], model).predict(model, options),
    )
    return encode_response(request, results)
