"""Conversion between the protocol's tensors, as JSON or bytes, and samples and results."""

from typing import Any, NamedTuple

import numpy as np
from pydantic_core import to_json

from models_store.settings import Settings
from service.api.core.samples import JsonSample, JsonSamples
from service.api.inference.schemas import (
    OUTPUT_DATATYPES,
    Datatype,
    InferenceRequest,
    InputTensor,
    OutputName,
    RequestedOutput,
)
from service.api.predictions.tasks import check_size_before_parsing, make_spectra_limit_error
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats
from soilcal.core.results import STATUSES
from soilcal.model.calibration import Calibration
from soilcal.model.main_reasons import get_main_reason_index
from soilcal.prediction.predict import ResultDict

JSON_LENGTH_HEADER = "Inference-Header-Content-Length"
NUMPY_TYPES: dict[Datatype, str] = {"FP32": "<f4", "FP64": "<f8", "INT64": "<i8"}


class EncodedResponse(NamedTuple):
    json: bytes
    binary_data: bytes


def decode_request(
    settings: Settings, body: bytes, json_length: str | None
) -> tuple[InferenceRequest, Floats]:
    """Return the request and its spectra (samples, bands).

    `json_length` is the value of `JSON_LENGTH_HEADER`; without it, the whole body is JSON.

    Raises:
        InputError: If the framing or the tensor's size is inconsistent, or a limit is exceeded.
        ValidationError: If the JSON is not an `InferenceRequest`.
    """
    offset = len(body) if json_length is None else _parse_json_length(json_length, len(body))
    json_part = body[:offset]
    check_size_before_parsing(json_part, settings.max_predict_spectra, settings.max_bands)
    request = InferenceRequest.model_validate_json(json_part)
    (tensor,) = request.inputs
    if tensor.shape[0] > settings.max_predict_spectra:
        raise make_spectra_limit_error(settings.max_predict_spectra)
    return request, _decode_tensor(tensor, body[offset:])


def make_samples(values: Floats, calibration: Calibration) -> JsonSamples:
    """Return `values` (samples, bands) as samples on the calibration's grid and in its signal."""
    grid, signal = calibration.mean.grid, calibration.mean.signal
    if values.shape[1] != len(grid):
        raise InputError(
            "length_mismatch",
            f"Input 'spectra' has {values.shape[1]} bands, but the model reads {len(grid)}: "
            f"{signal} from {grid.positions[0]:g} to {grid.positions[-1]:g} {grid.unit}.",
        )
    samples = [JsonSample.model_construct(id="", spectrum=spectrum) for spectrum in values]
    return JsonSamples.model_construct(
        wavelengths=grid.positions, signal=signal, axis_unit=grid.unit, samples=samples
    )


def encode_response(request: InferenceRequest, results: list[ResultDict]) -> EncodedResponse:
    """Serialize `results` as an `InferenceResponse` with the outputs that `request` names."""
    predictions = [
        prediction for result in results for prediction in result["predictions"].values()
    ]
    shape = [len(results), len(results[0]["predictions"])]
    tensors, buffers = [], []
    for output in request.outputs or [RequestedOutput(name=name) for name in OUTPUT_DATATYPES]:
        datatype, is_binary = OUTPUT_DATATYPES[output.name], output.parameters.binary_data
        data = [_get_element(prediction, output.name) for prediction in predictions]
        tensor: dict[str, Any] = {"name": output.name, "datatype": datatype, "shape": shape}
        if request.parameters.binary_data_output if is_binary is None else is_binary:
            buffers.append(np.array(data, NUMPY_TYPES[datatype]).tobytes())
            tensor["parameters"] = {"binary_data_size": len(buffers[-1])}
        else:
            tensor["data"] = data
        tensors.append(tensor)
    response = {
        "model_name": results[0]["model"],
        "model_version": str(results[0]["version"]),
        **({} if request.id is None else {"id": request.id}),
        "outputs": tensors,
    }
    return EncodedResponse(to_json(response), b"".join(buffers))


def _get_element(prediction: ResultDict, name: OutputName) -> float | None:
    if name == "status":
        return STATUSES.index(prediction["status"])
    if name == "reason":
        return get_main_reason_index([reason["code"] for reason in prediction["reasons"]])
    return prediction[name]


def _parse_json_length(text: str, body_size: int) -> int:
    if not (text.isdecimal() and len(text) < 20 and int(text) <= body_size):
        detail = f"{JSON_LENGTH_HEADER} is {text[:40]!r}, but must be from 0 to {body_size}."
        raise InputError("invalid_request", detail)
    return int(text)


def _decode_tensor(tensor: InputTensor, binary_data: bytes) -> Floats:
    (row_count, band_count), dtype = tensor.shape, np.dtype(NUMPY_TYPES[tensor.datatype])
    label = f"Input 'spectra' of shape {tensor.shape}"
    declared_size = tensor.parameters.binary_data_size
    if (tensor.data is None) == (declared_size is None):
        raise InputError("invalid_request", f"{label} needs either data or binary_data_size.")
    expected_size = row_count * band_count * dtype.itemsize if tensor.data is None else 0
    if {declared_size or 0, len(binary_data)} != {expected_size}:
        raise InputError(
            "invalid_request",
            f"{label} needs {expected_size} bytes after the JSON, but {len(binary_data)} follow "
            f"and binary_data_size is {declared_size}. Check {JSON_LENGTH_HEADER}.",
        )
    if tensor.data is None:
        values = np.frombuffer(binary_data, dtype)
    else:
        if any(isinstance(row, list) and len(row) != band_count for row in tensor.data):
            raise InputError("invalid_request", f"{label} needs {band_count} values in each row.")
        values = np.array(tensor.data, np.float64)
        if values.size != row_count * band_count:
            detail = f"{label} needs {row_count * band_count} values, but data has {values.size}."
            raise InputError("invalid_request", detail)
    return values.astype(np.float64).reshape(row_count, band_count)
