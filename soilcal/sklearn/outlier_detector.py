"""Outlier rules as outlier detectors."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_array, check_consistent_length

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.methods.outliers.rule import OutlierRule
from soilcal.sklearn.base import MethodEstimator
from soilcal.sklearn.containers import get_column_names
from soilcal.sklearn.errors import EstimatorInputError, convert_input_errors
from soilcal.sklearn.validation import validate_spectra


class OutlierDetector(OutlierMixin, MethodEstimator[OutlierRule]):
    """The base class of the outlier rules. Like `LocalOutlierFactor`, they label training rows."""

    attributes_docstring = """
        inlier_mask_: The mask of the rows to keep.
        reasons_: The reason for each outlier, by row index.
    """

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Find the outliers, and return the estimator.

        Args:
            X: Preprocessed spectra, shape (samples, bands), all finite.
            y: For a rule with `properties`, a frame that has those columns, or an array with one
                column for each. NaN is a missing value.

        Raises:
            ValueError: If a parameter or the input is invalid.
        """
        rule, x = self.to_method(), validate_spectra(self, X, reset=True)
        references = _read_references(y, rule.columns) if rule.columns else {}
        check_consistent_length(x, *references.values())
        with convert_input_errors():
            self.reasons_ = rule.find_outliers(np.ascontiguousarray(x), references)
        self.inlier_mask_ = ~np.isin(np.arange(len(x)), list(self.reasons_))
        return self

    def fit_predict(self, X: ArrayLike, y: ArrayLike | None = None) -> Ints:
        """Call `fit`, and return -1 for each outlier and 1 for each other row."""
        return np.where(self.fit(X, y).inlier_mask_, 1, -1)


def _read_references(y: ArrayLike | None, properties: list[str]) -> dict[str, Floats]:
    """Return the column of `y` for each of `properties`."""
    if y is None:
        detail = f"properties={properties} requires y to be passed, but the target y is None."
        raise EstimatorInputError("target_required", detail)
    if (names := get_column_names(y)) is not None:
        if missing := [name for name in properties if name not in names]:
            detail = f"properties has {missing[0]!r}, but the columns of y are {list(names)}."
            raise EstimatorInputError("unknown_property", detail)
        y = y[properties]  # type: ignore[index, call-overload]
    values = check_array(
        y, dtype=np.float64, ensure_2d=False, ensure_all_finite="allow-nan", input_name="y"
    )
    columns = values.reshape(len(values), -1).T
    if len(columns) != len(properties):
        detail = f"properties is {properties}, but y has {len(columns)} columns."
        raise EstimatorInputError("length_mismatch", detail)
    return dict(zip(properties, columns, strict=True))
