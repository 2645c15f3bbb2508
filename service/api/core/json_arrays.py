"""Fast parsing of the numeric arrays in a JSON body, without a Python float per element."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
import simdjson
from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, Field, GetPydanticSchema, ValidationInfo
from pydantic.types import StrictFloat

from soilcal.core.numerics.arrays import Floats

ARRAY_START_PATTERN = re.compile(rb'"(wavelengths|spectrum)"\s*:\s*(?=\[\s*[-\d])')
MAX_CACHED_AXIS_BYTES = 2**18


def _to_array(numbers: list[float | None], info: ValidationInfo) -> Floats:
    if info.context is None:
        return np.array(numbers, dtype=np.float64)
    (array_index,) = numbers
    return info.context.pop(array_index)


def _make_array_schema(list_type: Any, **constraints: Any) -> GetPydanticSchema:
    annotated_type = Annotated[
        list_type, Field(fail_fast=True, **constraints), AfterValidator(_to_array)
    ]
    return GetPydanticSchema(lambda _, handler: handler(annotated_type))


Wavelengths = Annotated[NDArray[np.float64], _make_array_schema(list[StrictFloat], min_length=1)]
Spectrum = Annotated[NDArray[np.float64], _make_array_schema(list[StrictFloat | None])]


def parse_spectra[Model: BaseModel](model: type[Model], body: bytes) -> Model:
    """Parse `body` as `model`. Nulls, NaN and invalid input fall back to `model_validate_json`."""
    with suppress(ValueError, TypeError, KeyError):
        skeleton, arrays = _extract_arrays(body)
        parsed = model.model_validate_json(skeleton, context=arrays)
        # A leftover array was outside the spectrum fields, such as in the caller's metadata.
        if not arrays:
            return parsed
    return model.model_validate_json(body)


def _extract_arrays(body: bytes) -> tuple[bytes, dict[int, Floats]]:
    """Return `body` with each numeric array replaced by `[index]`, and the arrays by index."""
    arrays: dict[int, Floats] = {}
    skeleton, offset = bytearray(), 0
    while match := ARRAY_START_PATTERN.search(body, offset):
        start = match.end()
        skeleton += b"%b[%d]" % (body[offset:start], len(arrays))
        offset = body.index(b"]", start) + 1
        is_cacheable = match[1] == b"wavelengths" and offset - start <= MAX_CACHED_AXIS_BYTES
        arrays[len(arrays)] = (_parse_axis_cached if is_cacheable else _parse_array)(
            body[start:offset]
        )
    return bytes(skeleton) + body[offset:], arrays


def _parse_array(text: bytes) -> Floats:
    array: Any = simdjson.Parser().parse(text)
    return np.frombuffer(array.as_buffer(of_type="d"))


# The axis is half of a one-spectrum body, and an instrument always sends the same one.
_parse_axis_cached = lru_cache(maxsize=64)(_parse_array)
