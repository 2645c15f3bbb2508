import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from soilcal.core.numerics.onnx_rows import MAX_EXACT_WIDTH, add_shared_rows
from tests.support.onnx_runtime import build_model, run_as_onnx

ROWS = np.random.default_rng(0).normal(size=(60, 200))


def stack_arrays(*arrays):
    return lambda x: np.concatenate([x, *(add_shared_rows(x.graph, rows) for rows in arrays)])


@pytest.mark.parametrize(
    "arrays",
    [
        (ROWS[:30], ROWS[50:], ROWS[::-1], ROWS[[3, 3, 55]]),
        (ROWS, ROWS * (1 + 2e-11), 2 * ROWS, ROWS),
        (1e12 + ROWS, np.zeros((2, 200))),
    ],
    ids=["overlapping", "nearly equal", "large offset"],
)
def test_restores_each_array(arrays):
    restored = run_as_onnx(stack_arrays(*arrays), ROWS[:1])[1:]
    assert_allclose(restored, np.vstack(arrays), rtol=1e-15, atol=1e-12 * np.ptp(ROWS))


def test_narrow_rows_are_restored_exactly():
    rows = ROWS[:, :MAX_EXACT_WIDTH]
    assert_array_equal(run_as_onnx(stack_arrays(rows), rows[:1])[1:], rows)


def test_rows_that_differ_by_rounding_are_stored_once():
    file = build_model(stack_arrays(ROWS, (ROWS[::-1] - 0.3) * 7 / 7 + 0.3), ROWS)
    assert len(file) < 0.75 * ROWS.nbytes
