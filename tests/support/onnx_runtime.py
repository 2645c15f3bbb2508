"""Execution of functions on tensors in onnxruntime, natively and in wasm."""

import onnxruntime
import pytest

from benchmarks.harness.wasm_runtime import is_wasm_available, run_in_wasm
from soilcal.core.numerics.onnx_graph import Graph

requires_wasm = pytest.mark.skipif(
    not is_wasm_available(), reason="Node.js or onnxruntime-web is not installed"
)


def build_model(function, values):
    """Return the serialized ONNX model of `function`, for inputs shaped like `values`."""
    graph = Graph()
    tensor = graph.add_input(values.dtype, ("samples", *values.shape[1:]), "x")
    return graph.to_model({"y": function(tensor)}).SerializeToString()


def run_as_onnx(function, values):
    """Export `function`, and return the model's output for `values`."""
    return onnxruntime.InferenceSession(build_model(function, values)).run(None, {"x": values})[0]


def run_as_wasm(function, values):
    """Export `function`, and return the model's output for `values` in onnxruntime-web."""
    return run_in_wasm(build_model(function, values), {"x": values}).outputs["y"]
