"""Array types, and the decorators that compile kernels."""

from collections.abc import Callable
from typing import Annotated, Any, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray
from pydantic import GetPydanticSchema
from pydantic_core import core_schema

FASTMATH_FLAGS = {"reassoc", "contract", "nsz", "arcp"}


def _require_dtype(dtype: type[np.generic]) -> GetPydanticSchema:
    def validate_array(array: Any) -> Any:
        if not isinstance(array, np.ndarray) or array.dtype != dtype:
            raise ValueError(f"expected an array of {dtype.__name__}")
        return array

    return GetPydanticSchema(
        lambda *_: core_schema.no_info_plain_validator_function(validate_array)
    )


Floats = Annotated[NDArray[np.float64], _require_dtype(np.float64)]
Float32Array = Annotated[NDArray[np.float32], _require_dtype(np.float32)]
Ints = Annotated[NDArray[np.int64], _require_dtype(np.int64)]
Mask = Annotated[NDArray[np.bool_], _require_dtype(np.bool_)]
# An operand of an elementwise formula: a scalar, an array or an ONNX `Tensor`.
type Operand = Any


def find_finite_rows(values: Floats) -> Mask:
    return np.all(np.isfinite(values), axis=1)


def kernel[Function: Callable[..., Any]](function: Function, *, inline: bool = False) -> Function:
    """Compile with numba and cache on disk. Sums may be reordered; NaN semantics are kept.

    The cache is invalidated only by a change to the kernel's file, not to its callees' files.
    """
    jit = numba.njit(
        cache=True, nogil=True, fastmath=FASTMATH_FLAGS, error_model="numpy", forceinline=inline
    )
    return cast(Function, jit(function))


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a short kernel that is inlined into its callers, to avoid the call overhead."""
    return kernel(function, inline=True)


def elementwise_formula[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call `function` on scalars. Python can still call it on arrays or tensors."""
    options = {"fastmath": FASTMATH_FLAGS, "error_model": "numpy", "forceinline": True}
    return cast(Function, register_jitable(**options)(function))
