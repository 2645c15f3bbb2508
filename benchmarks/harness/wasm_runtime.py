"""Execution of ONNX models in onnxruntime-web's wasm backend, under Node.js."""

import atexit
import json
import shutil
import subprocess
from base64 import b64decode, b64encode
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

SCRIPT_PATH = Path(__file__).with_suffix(".mjs")
PACKAGE_PATH = Path(__file__).parents[2] / "node_modules" / "onnxruntime-web"


class WasmRun(NamedTuple):
    outputs: dict[str, np.ndarray]
    load_seconds: float  # the first model's time includes compiling the runtime
    run_seconds: list[float]


def is_wasm_available() -> bool:
    return bool(shutil.which("node")) and PACKAGE_PATH.exists()


def run_in_wasm(model: bytes, inputs: Mapping[str, np.ndarray], run_count: int = 1) -> WasmRun:
    """Load `model`, and run it `run_count` times on `inputs`, on one thread."""
    process = _start_node()
    assert process.stdin
    assert process.stdout
    tensors = {name: _encode_tensor(values) for name, values in inputs.items()}
    request = {"model": b64encode(model).decode(), "inputs": tensors, "run_count": run_count}
    print(json.dumps(request), file=process.stdin, flush=True)
    response = json.loads(process.stdout.readline())
    if "error" in response:
        raise RuntimeError(f"onnxruntime-web failed: {response['error']}")
    outputs = {name: _decode_tensor(**tensor) for name, tensor in response["outputs"].items()}
    return WasmRun(outputs, response["load_seconds"], response["run_seconds"])


@cache
def _start_node() -> subprocess.Popen[str]:
    """Start the one Node.js process of this interpreter, which compiles the runtime only once."""
    process = subprocess.Popen(
        ["node", SCRIPT_PATH], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    atexit.register(process.communicate)
    return process


def _encode_tensor(values: np.ndarray) -> dict[str, Any]:
    data = b64encode(values.tobytes()).decode()
    return {"type": values.dtype.name, "dims": values.shape, "data": data}


def _decode_tensor(type: str, dims: list[int], data: str) -> np.ndarray:
    return np.frombuffer(b64decode(data), type).reshape(dims)
