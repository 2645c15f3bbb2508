"""Vectors of eight float64 values, for loops that are too short for auto-vectorisation.

LLVM maps them to the processor's registers. There are no bounds checks: arrays must be
contiguous, and padded to a multiple of `WIDTH`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from soilcal.core.numerics.arrays import Floats, inline_kernel, kernel

# Callers leave out the first parameter, which numba's own annotations do not allow for.
intrinsic: Any = extending.intrinsic

WIDTH = 8
VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


LANES = LanesType()


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: LanesType) -> None:
        super().__init__(manager, numba_type, VECTOR)


@inline_kernel
def pad_length(length: int, multiple: int = WIDTH) -> int:
    return -(-length // multiple) * multiple


@inline_kernel
def align_matrix(buffer: Floats, rows: int, columns: int) -> Floats:
    """Return a cache-line-aligned matrix in `buffer`, which needs `WIDTH` spare elements."""
    offset = -np.int64(buffer.ctypes.data // 8) % WIDTH
    return buffer[offset : offset + rows * columns].reshape(rows, columns)


@kernel
def make_aligned_zeros(rows: int, columns: int) -> Floats:
    return align_matrix(np.zeros(rows * columns + WIDTH), rows, columns)


def _get_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """Return a pointer to the `WIDTH` elements at the flat `index`."""
    element_pointer = builder.gep(
        context.make_array(array_type)(context, builder, array).data, [index]
    )
    vector = ir.VectorType(context.get_value_type(array_type.dtype), WIDTH)
    return builder.bitcast(element_pointer, vector.as_pointer())


def _call_intrinsic(
    builder: Any, name: str, return_type: Any, arguments: Any, **options: Any
) -> Any:
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(
        builder.module, function_type, f"llvm.{name}.v{WIDTH}f64"
    )
    return builder.call(function, arguments, **options)


@intrinsic
def load_vector(_: Any, array: Any, index: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(context, builder, array, *arguments), align=8)

    return (LANES(array, types.intp), generate_code) if array.layout == "C" else None


@intrinsic
def store_vector(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_pointer(context, builder, array, *arguments[:2]), align=8)

    return (types.void(array, types.intp, LANES), generate_code) if array.layout == "C" else None


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    """Copy `value` to every lane."""

    def generate_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        index = ir.IntType(32)
        first = builder.insert_element(VECTOR(ir.Undefined), arguments[0], index(0))
        return builder.shuffle_vector(first, first, ir.VectorType(index, WIDTH)(None))

    return LANES(types.float64), generate_code


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    def generate_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _call_intrinsic(builder, "fmuladd", VECTOR, arguments)

    return LANES(LANES, LANES, LANES), generate_code


@intrinsic
def sum_lanes(_: Any, lanes: Any) -> Any:
    def generate_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        start = ir.DoubleType()(-0.0)
        return _call_intrinsic(
            builder, "vector.reduce.fadd", start.type, [start, *arguments], fastmath=["reassoc"]
        )

    return types.float64(LANES), generate_code


@inline_kernel
def dot(left: Floats, right: Floats) -> float:
    """Compute the dot product of contiguous vectors that are too short to justify a BLAS call."""
    # Two accumulators, so that an iteration does not depend on the previous one.
    even, odd, vector_end = broadcast(0.0), broadcast(0.0), len(left) - len(left) % WIDTH
    for index in range(0, vector_end, WIDTH):
        even, odd = odd, multiply_add(load_vector(left, index), load_vector(right, index), even)
    result = sum_lanes(multiply_add(even, broadcast(1.0), odd))
    for index in range(vector_end, len(left)):
        result += left[index] * right[index]
    return result


@inline_kernel
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    factors, vector_end = broadcast(factor), len(target) - len(target) % WIDTH
    for index in range(0, vector_end, WIDTH):
        store_vector(
            target,
            index,
            multiply_add(factors, load_vector(source, index), load_vector(target, index)),
        )
    for index in range(vector_end, len(target)):
        target[index] += factor * source[index]
