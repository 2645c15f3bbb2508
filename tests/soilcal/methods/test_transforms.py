import numpy as np
import pytest

from soilcal.core.errors import InputError
from soilcal.methods.transforms import Log, Sqrt


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("transform", "transformed_four"), [(Log(), np.log(4)), (Log(offset=1), np.log(5)), (Sqrt(), 2)]
)
def test_inverse_undoes_the_transform(transform, transformed_four):
    y = np.array([4, 0.01, 900])
    assert transform.forward(y)[0] == pytest.approx(transformed_four)
    np.testing.assert_allclose(transform.inverse(transform.forward(y)), y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("transform", [Log(), Log(offset=1), Sqrt()])
def test_inverse_is_a_bounded_monotone_function(transform):
    extremes = transform.inverse(np.array([-1e308, -800, -1, 0, 1, 800, 1e308]))
    assert np.isfinite(extremes**2).all()
    assert (np.diff(extremes) >= 0).all()


def test_invalid_values_are_reported_by_sample_id():
    ids, y = ["a", "b", "c", "d"], np.array([1, 0, np.nan, -0.5])
    with pytest.raises(InputError, match=r"above 0, .*: b \(0\), d \(-0.5\)\."):
        Log().validate_values(ids, y)
    with pytest.raises(InputError, match=r": d \(-0.5\)\."):
        Sqrt().validate_values(ids, y)
    Log(offset=1).validate_values(ids, y)
