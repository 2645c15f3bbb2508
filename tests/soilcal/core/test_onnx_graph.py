import numpy as np
import pytest
from numpy.testing import assert_allclose

from soilcal.core.numerics.onnx_graph import Graph
from tests.support.onnx_runtime import run_as_onnx

RANDOM = np.random.default_rng(0)
X, WEIGHTS = RANDOM.uniform(0.1, 1, (5, 6)), RANDOM.normal(size=(6, 3))
FORMULAS = {
    "arithmetic": lambda x: (2 - x) * x / 3 + 10**-x - x**2,
    "ufuncs": lambda x: np.sqrt(np.exp(x)) + np.log10(x) + abs(-x) + np.floor(3 * x),
    "copysign": lambda x: np.copysign(x - 0.3, x - 0.6),
    "matmul": lambda x: x @ WEIGHTS + (x @ WEIGHTS[:, 0])[:, None],
    "reductions": lambda x: (
        x - x.mean(1, keepdims=True) + (x.sum(1) * x.max(1) - x.min(1))[:, None]
    ),
    "logic": lambda x: ((x > 0.3) & ~(x >= 0.9) | (x != x)).all(1) | (x < 0.15).any(1),
    "where": lambda x: np.where(np.isfinite(np.where(x > 0.5, np.nan, x)), x, 0),
    "clip": lambda x: np.clip(np.where(x > 0.9, np.nan, x), 0.3, 0.6),
    "indexing": lambda x: x[:, None, 1:-1][:, 0, np.array([2, 0])] + x[:, X[0] > 0.5][:, :2],
    "stack": lambda x: np.concatenate([np.stack([x[:, 0], x[:, -1]], axis=1), x], axis=1),
    "cumsum": lambda x: np.cumsum(x, axis=1).reshape(-1, 2, 3).transpose(0, 2, 1),
    "take_along_axis": lambda x: np.take_along_axis(x, (5 * x).astype(np.int64), axis=1),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_gives_numpys_result(name):
    assert_allclose(run_as_onnx(FORMULAS[name], X), FORMULAS[name](X), rtol=1e-12)


def test_a_loop_body_reads_outer_tensors():
    def compute_fourth_power(x):
        body = Graph(x.graph)
        _, condition = body.add_input(np.int64, ()), body.add_input(bool, ())
        product = body.add_input(np.float64, ("samples", 6)) * x
        return x.graph.add_node("Loop", 3, True, x, body=body.to_proto([condition, product]))

    assert_allclose(run_as_onnx(compute_fourth_power, X), X**4)


def test_equal_constants_are_stored_once():
    graph = Graph()
    x = graph.add_input(np.float64, ("samples", 6))
    model = graph.to_model({"y": x @ WEIGHTS + (x * x) @ WEIGHTS.copy()})
    assert len(model.graph.initializer) == 1


def test_branching_on_a_tensor_is_an_error():
    with pytest.raises(TypeError, match="no value at export time"):
        bool(Graph().add_input(bool, ()))
