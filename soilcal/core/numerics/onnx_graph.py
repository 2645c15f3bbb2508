"""Symbolic arrays that record NumPy operations as an ONNX graph.

A `Tensor` supports the operators, ufuncs and NumPy functions listed here, so a formula that uses
only those serves both NumPy and the export. `Graph.add_node` adds any other standard operator.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

# Versions that onnxruntime and onnxruntime-web both load.
IR_VERSION = 10
OPSETS = {"": 21, "ai.onnx.ml": 5}
MAX_INT64 = np.iinfo(np.int64).max
# Shape inference reads constants up to this size, such as axes and shapes.
MAX_INFERENCE_SIZE = 16

UFUNC_OPERATORS = {
    "absolute": "Abs",
    "add": "Add",
    "bitwise_and": "And",
    "bitwise_or": "Or",
    "ceil": "Ceil",
    "divide": "Div",
    "equal": "Equal",
    "exp": "Exp",
    "floor": "Floor",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "invert": "Not",
    "isnan": "IsNaN",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "log": "Log",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "negative": "Neg",
    "power": "Pow",
    "sqrt": "Sqrt",
    "subtract": "Sub",
}
COMPOSITE_UFUNCS: dict[str, Callable[..., Any]] = {
    "copysign": lambda x, y: np.where(y < 0, -abs(x), abs(x)),
    "isfinite": lambda x: abs(x) < np.inf,
    "log10": lambda x: np.log(x) / np.log(10),
    "not_equal": lambda x, y: ~(x == y),
    "square": lambda x: x * x,
}

Shape = Sequence[int | str | None]


class Graph:
    """A graph under construction. Equal constants and equal nodes are stored once."""

    def __init__(self, parent: Graph | None = None) -> None:
        """With a `parent`, this is the body of a Loop or Scan, and can read outer tensors."""
        self.root: Graph = parent.root if parent else self
        self.depth: int = parent.depth + 1 if parent else 0
        self._serials = count()
        self._inputs: list[Tensor] = []
        self._nodes: list[onnx.NodeProto] = []
        self._outputs_by_node: dict[bytes, list[Tensor]] = {}
        self._constants: dict[str, onnx.TensorProto] = {}

    def add_input(self, dtype: DTypeLike, shape: Shape, name: str | None = None) -> Tensor:
        """Declare an input. A string in `shape` names a dimension that is free at run time."""
        value_type = helper.make_tensor_type_proto(_to_onnx_type(dtype), shape)
        self._inputs.append(tensor := Tensor(self, name or self._make_name(), value_type))
        return tensor

    def add_constant(self, values: ArrayLike, stored_as: DTypeLike | None = None) -> Tensor:
        """Store an array in the file, optionally as a narrower type that is cast back on load."""
        array = np.asarray(values, order="C")
        stored = array.astype(stored_as or array.dtype, copy=False)
        digest = hashlib.sha256(f"{stored.dtype}{stored.shape}".encode() + stored.tobytes())
        name = f"c{digest.hexdigest()[:12]}"
        if name not in self.root._constants:
            self.root._constants[name] = numpy_helper.from_array(stored, name)
        value_type = helper.make_tensor_type_proto(_to_onnx_type(stored.dtype), stored.shape)
        return Tensor(self.root, name, value_type).astype(array.dtype)

    def add_node(
        self,
        operator: str,
        *inputs: Any,
        output_count: int = 1,
        domain: str = "",
        **attributes: Any,
    ) -> Any:
        """Add an operator, and return its output tensor, or a list if `output_count` is over 1.

        Inputs that are not tensors become constants. None omits an optional input.
        """
        tensors = [
            value if value is None or isinstance(value, Tensor) else self.add_constant(value)
            for value in inputs
        ]
        names = [tensor.name if tensor is not None else "" for tensor in tensors]
        node = helper.make_node(operator, names, [], domain=domain or None, **attributes)
        key = hashlib.sha256(node.SerializeToString()).digest()
        if key not in self._outputs_by_node:
            node.output.extend(self._make_name() for _ in range(output_count))
            types = self._infer_types(node, [tensor for tensor in tensors if tensor is not None])
            self._nodes.append(node)
            self._outputs_by_node[key] = [Tensor(self, name, types[name]) for name in node.output]
        outputs = self._outputs_by_node[key]
        return outputs[0] if output_count == 1 else outputs

    def to_proto(self, outputs: Mapping[str, Tensor] | Sequence[Tensor]) -> onnx.GraphProto:
        """Return the graph with these outputs, which are named if they are a mapping."""
        if not isinstance(outputs, Mapping):
            outputs = {self._make_name(): tensor for tensor in outputs}
        aliases = [helper.make_node("Identity", [t.name], [name]) for name, t in outputs.items()]
        return helper.make_graph(
            [*self._nodes, *aliases],
            self._make_name(),
            [helper.make_value_info(tensor.name, tensor.type) for tensor in self._inputs],
            [helper.make_value_info(name, tensor.type) for name, tensor in outputs.items()],
            list(self._constants.values()),
        )

    def to_model(self, outputs: Mapping[str, Tensor]) -> onnx.ModelProto:
        return helper.make_model(
            self.to_proto(outputs),
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
            producer_name="soilcal",
        )

    @property
    def constant_bytes(self) -> int:
        """The size of the stored arrays, which is nearly that of the file."""
        return sum(constant.ByteSize() for constant in self._constants.values())

    def _make_name(self) -> str:
        return f"t{next(self.root._serials)}"

    def _infer_types(self, node: onnx.NodeProto, inputs: list[Tensor]) -> dict[str, onnx.TypeProto]:
        schema = onnx.defs.get_schema(node.op_type, OPSETS[node.domain], node.domain)
        constants = (self.root._constants.get(tensor.name) for tensor in inputs)
        values = {
            constant.name: constant
            for constant in constants
            if constant is not None and np.prod(constant.dims) <= MAX_INFERENCE_SIZE
        }
        types = {tensor.name: tensor.type for tensor in inputs}
        return onnx.shape_inference.infer_node_outputs(schema, node, types, values)


class SymbolicArray(NDArrayOperatorsMixin):
    """A value in a `Graph`, with the part of NumPy's array interface that exports need."""

    def __init__(self, graph: Graph, name: str, value_type: onnx.TypeProto) -> None:
        self.graph, self.name, self.type = graph, name, value_type

    @property
    def dtype(self) -> np.dtype:
        return helper.tensor_dtype_to_np_dtype(self.type.tensor_type.elem_type)

    @property
    def shape(self) -> tuple[int, ...]:
        """The dimensions, with -1 for those that are known only at run time."""
        return tuple(size.dim_value or -1 for size in self.type.tensor_type.shape.dim)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def astype(self, dtype: DTypeLike) -> Tensor:
        if self.dtype == np.dtype(dtype):
            return self
        return self.graph.add_node("Cast", self, to=_to_onnx_type(dtype))

    def reshape(self, *shape: int) -> Tensor:
        return self.graph.add_node("Reshape", self, shape)

    def transpose(self, *axes: int) -> Tensor:
        return self.graph.add_node("Transpose", self, perm=axes)

    def sum(self, axis: int, keepdims: bool = False) -> Tensor:
        return self._reduce("ReduceSum", axis, keepdims)

    def mean(self, axis: int, keepdims: bool = False) -> Tensor:
        return self._reduce("ReduceMean", axis, keepdims)

    def max(self, axis: int, keepdims: bool = False) -> Tensor:
        """Return the maximum along `axis`. Unlike NumPy's, it may ignore NaN."""
        return self._reduce("ReduceMax", axis, keepdims)

    def min(self, axis: int, keepdims: bool = False) -> Tensor:
        """Return the minimum along `axis`. Unlike NumPy's, it may ignore NaN."""
        return self._reduce("ReduceMin", axis, keepdims)

    def any(self, axis: int, keepdims: bool = False) -> Tensor:
        return self.astype(np.float64).sum(axis, keepdims) > 0

    def all(self, axis: int, keepdims: bool = False) -> Tensor:
        return ~(~self).any(axis, keepdims)

    def __getitem__(self, key: Any) -> Tensor:
        """Index each axis with None, a slice, an integer, a constant mask or an integer array."""
        tensor, axis = self, 0
        for index in key if isinstance(key, tuple) else (key,):
            graph, ndim = _get_innermost_graph(tensor, index), tensor.ndim
            if index is None:
                tensor = graph.add_node("Unsqueeze", tensor, [axis])
            elif not isinstance(index, slice):
                is_mask = isinstance(index, np.ndarray) and index.dtype == bool
                indices = np.flatnonzero(index) if is_mask else index
                tensor = graph.add_node("Gather", tensor, indices, axis=axis)
            elif index != slice(None):
                start, stop = index.start or 0, MAX_INT64 if index.stop is None else index.stop
                tensor = graph.add_node("Slice", tensor, [start], [stop], [axis], [index.step or 1])
            axis += (index is not None) + tensor.ndim - ndim
        return tensor

    def __bool__(self) -> bool:
        raise TypeError("a Tensor has no value at export time; use np.where instead of a branch")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if composite := COMPOSITE_UFUNCS.get(ufunc.__name__):
            return composite(*inputs)
        operands = _promote_operands(*inputs)
        return _get_innermost_graph(*inputs).add_node(UFUNC_OPERATORS[ufunc.__name__], *operands)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        implementation = ARRAY_FUNCTIONS.get(function)
        return implementation(*args, **kwargs) if implementation else NotImplemented

    def _reduce(self, operator: str, axis: int, keepdims: bool) -> Tensor:
        return self.graph.add_node(operator, self, [axis], keepdims=int(keepdims))


# NumPy's stubs assume that its functions take and return ndarrays, so type checkers get `Any`.
Tensor: Any = SymbolicArray


def _to_onnx_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _get_innermost_graph(*values: Any) -> Graph:
    graphs = (value.graph for value in values if isinstance(value, Tensor))
    return max(graphs, key=lambda graph: graph.depth)


def _promote_operands(*values: Any) -> list[Any]:
    """Convert tensors, arrays and scalars to their common type, as NumPy does."""
    dtype = np.result_type(*(getattr(value, "dtype", value) for value in values))
    return [
        value.astype(dtype) if isinstance(value, Tensor) else np.asarray(value, dtype)
        for value in values
    ]


def _select_elements(condition: Any, if_true: Any, if_false: Any) -> Tensor:
    graph = _get_innermost_graph(condition, if_true, if_false)
    return graph.add_node("Where", condition, *_promote_operands(if_true, if_false))


def _concatenate_tensors(tensors: Sequence[Any], axis: int = 0) -> Tensor:
    return _get_innermost_graph(*tensors).add_node("Concat", *tensors, axis=axis)


def _stack_tensors(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    expanded = [tensor.graph.add_node("Unsqueeze", tensor, [axis]) for tensor in tensors]
    return _concatenate_tensors(expanded, axis)


def _take_along_axis(values: Any, indices: Any, axis: int) -> Tensor:
    graph = _get_innermost_graph(values, indices)
    return graph.add_node("GatherElements", values, indices, axis=axis)


ARRAY_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.clip: lambda values, lower, upper: np.minimum(np.maximum(values, lower), upper),
    np.concatenate: _concatenate_tensors,
    np.cumsum: lambda tensor, axis: tensor.graph.add_node("CumSum", tensor, axis),
    np.stack: _stack_tensors,
    np.take_along_axis: _take_along_axis,
    np.where: _select_elements,
}
