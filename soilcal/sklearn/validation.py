"""Validation of an estimator's parameters and input data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ValidationError
from sklearn.base import BaseEstimator
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    column_or_1d,
    validate_data,
)

from soilcal.core.grid import AxisUnit
from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.sklearn.axis import Axis, build_axis, build_placeholder_axis
from soilcal.sklearn.containers import SpectraArray, read_axis
from soilcal.sklearn.errors import EstimatorInputError


def convert_numpy_values(value: Any) -> Any:
    """Replace NumPy arrays and scalars, as in a parameter grid, with Python's types."""
    match value:
        case np.ndarray() | np.generic():
            return value.tolist()
        case dict():
            return {key: convert_numpy_values(item) for key, item in value.items()}
        case list() | tuple():
            return [convert_numpy_values(item) for item in value]
    return value


def validate_parameters[Model: BaseModel](
    model_class: type[Model], parameters: Mapping[str, Any], estimator: object
) -> Model:
    """Build `model_class` from `parameters`, or raise an error that names the invalid one."""
    try:
        return model_class.model_validate(convert_numpy_values(dict(parameters)))
    except ValidationError as error:
        problems = error.errors()
        location = problems[0]["loc"][:1]
        # A union reports one problem per alternative.
        messages = dict.fromkeys(
            problem["msg"].removeprefix("Value error, ")
            for problem in problems
            if problem["loc"][:1] == location
        )
        subject = f"parameters in {estimator!r}"
        if location:
            name = str(location[0])
            subject = f"{name}={parameters[name]!r} in {type(estimator).__name__}"
        detail = f"Invalid {subject}: {', or '.join(messages)}."
        raise EstimatorInputError("bad_parameter", detail) from None


def validate_spectra(
    estimator: BaseEstimator, X: ArrayLike, reset: bool, allow_nan: bool = False, min_rows: int = 1
) -> Floats:
    """Return `X` as a float64 array (rows, columns), and record or check its columns."""
    # `check_array` takes longer than most preprocessing steps do on a few spectra.
    if type(X) in (np.ndarray, SpectraArray):
        x = np.asarray(X)
        is_matrix = x.dtype == np.float64 and x.ndim == 2 and len(x) >= min_rows and x.size
        if is_matrix and (allow_nan or np.isfinite(x).all()):
            return validate_data(estimator, x, reset=reset, skip_check_array=True)
    return validate_data(
        estimator,
        X,
        reset=reset,
        dtype=np.float64,
        ensure_all_finite=not allow_nan,
        ensure_min_samples=min_rows,
    )


def validate_targets(estimator: object, y: ArrayLike | None, row_count: int) -> Floats:
    """Return `y` as float64, (rows,) or (rows, targets). Only several targets may have NaN."""
    if y is None:
        name = type(estimator).__name__
        detail = f"{name} requires y to be passed, but the target y is None."
        raise EstimatorInputError("target_required", detail)
    options = {"dtype": np.float64, "ensure_2d": False, "input_name": "y", "estimator": estimator}
    values = check_array(y, ensure_all_finite="allow-nan", **options)
    check_consistent_length(range(row_count), values)
    return values if values.size > row_count else check_array(values, **options)


def encode_groups(groups: ArrayLike | None, row_count: int) -> Ints:
    """Number the labels `groups` in order of first appearance, as a calibration does."""
    if groups is None:
        return np.arange(row_count)
    labels = column_or_1d(np.asarray(groups).astype(str), input_name="groups")
    if len(labels) != row_count:
        detail = f"groups has {len(labels)} labels, but X has {row_count} rows."
        raise EstimatorInputError("length_mismatch", detail)
    _, first_rows, indices = np.unique(labels, return_index=True, return_inverse=True)
    return np.unique(first_rows[indices], return_inverse=True)[1]


def resolve_axis(
    X: ArrayLike, column_count: int, wavelengths: ArrayLike | None, unit: AxisUnit | None = None
) -> Axis:
    """Return the axis of `X`, from the parameter `wavelengths` or from `X` itself.

    Raises:
        InputError: If `wavelengths` is invalid or contradicts `X`.
    """
    axis = read_axis(X) or build_placeholder_axis(column_count)
    if wavelengths is None:
        return axis.with_unit(unit)
    declared = build_axis(wavelengths)
    if len(declared.grid) != column_count:
        detail = f"wavelengths has {len(declared.grid)} values, but X has {column_count} columns."
        raise EstimatorInputError("length_mismatch", detail)
    declared.validate_matches(axis, "wavelengths")
    return axis.with_positions(declared).with_unit(unit)


def validate_fitted_axis(X: ArrayLike, fitted_axis: Axis) -> None:
    """Raise if `X` states other band positions than `fitted_axis`."""
    if axis := read_axis(X):
        fitted_axis.validate_matches(axis, "the axis seen in fit")
