"""The names of a transformer's input and output columns."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin

from soilcal.core.numerics.arrays import Floats
from soilcal.sklearn.axis import Axis

Names = NDArray[np.object_]


def build_output_names(
    estimator: BaseEstimator, input_features: ArrayLike | None, axis: Axis, output_axis: Axis
) -> Names:
    """Name the output columns: by their input names if no band moved, otherwise by position.

    Without positions, a band midway between `x0` and `x1` is `x0_x1`.
    """
    # This checks that the estimator is fitted, and `input_features` against its columns.
    names = OneToOneFeatureMixin.get_feature_names_out(estimator, input_features)
    is_named = input_features is not None or hasattr(estimator, "feature_names_in_")
    columns = axis.find_columns(output_axis)
    if axis.has_positions and (columns is None or not is_named):
        return _format_positions(output_axis.positions)
    if columns is not None:
        return names[columns]
    upper = np.searchsorted(axis.positions, output_axis.positions)
    return names[upper - 1] + "_" + names[upper]


def _format_positions(positions: Floats) -> Names:
    return np.array([f"{position:.12g}" for position in positions.tolist()], dtype=object)
