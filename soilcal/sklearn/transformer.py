"""Preprocessing steps as transformers."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from soilcal.core.errors import InputError
from soilcal.core.grid import AxisUnit
from soilcal.core.numerics.arrays import Floats
from soilcal.core.spectra import Signal, get_plausible_range
from soilcal.methods.preprocessing.splice import Splice
from soilcal.methods.preprocessing.step import Layout, Operation, Step
from soilcal.sklearn.axis import Axis
from soilcal.sklearn.base import WAVELENGTHS, AxisOutputMixin, MethodEstimator, Parameter
from soilcal.sklearn.containers import find_non_band_column, get_column_names
from soilcal.sklearn.errors import EstimatorInputError, convert_input_errors
from soilcal.sklearn.feature_names import Names, build_output_names
from soilcal.sklearn.validation import resolve_axis, validate_fitted_axis, validate_spectra

# A declared signal is checked on about this many rows, and as many bands.
SIGNAL_CHECK_SIZE = 16

AXIS_UNIT = Parameter(
    "axis_unit",
    "Literal['nm', 'cm-1'] | None",
    None,
    "The unit of the positions. Default: from the previous step, or nm within 300 to 2,600.",
)
SIGNAL = Parameter(
    "signal",
    "Literal['reflectance', 'reflectance_percent', 'absorbance'] | None",
    None,
    "The signal of X, which conversions need. Default: from the previous step.",
)


class _StepAdapter(TransformerMixin, MethodEstimator[Step]):
    """The methods whose results `set_output` wraps."""

    wavelengths: ArrayLike | None
    axis_unit: AxisUnit | None
    signal: Signal | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "operation_")

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Fit the step on the spectra `X` (samples, bands). `y` is ignored.

        Raises:
            ValueError: If a parameter is invalid, or the step needs an unknown axis or signal.
        """
        self._fit(X)
        return self

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None) -> Floats:
        return self._apply(self._fit(X))

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        x = validate_spectra(self, X, reset=False, allow_nan=True)
        validate_fitted_axis(X, self._axis)
        return self._apply(self._axis.sort_bands(x))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Names:
        """Return the name of each output column: its wavelength, if the input had wavelengths."""
        check_is_fitted(self)
        return build_output_names(self, input_features, self._axis, self._output_axis)

    def _fit(self, X: ArrayLike) -> Floats:
        """Fit the step, and return the values of `X` with ascending bands."""
        step, x = self.to_method(), validate_spectra(self, X, reset=True, allow_nan=True)
        with convert_input_errors():
            axis = resolve_axis(X, x.shape[1], self.wavelengths, self.axis_unit)
            axis = axis.with_signal(self.signal)
            self._validate_input(X, x, step, axis)
            x = axis.sort_bands(x)
            self.operation_, layout = self._fit_step(step, axis, x)
        self._axis, self._output_axis = axis, axis.derive_output(layout)
        return x

    def _apply(self, x: Floats) -> Floats:
        output = self.operation_.apply(x)
        return self._output_axis.restore_order(output)

    def _validate_input(self, X: ArrayLike, x: Floats, step: Step, axis: Axis) -> None:
        name, columns = type(self).__name__, get_column_names(X)
        if columns and not axis.has_positions and (column := find_non_band_column(columns)):
            detail = f"The column {column!r} of X is not a band. Pass only the spectra to {name}."
            raise InputError("unreadable_band", detail)
        axis.validate_step(step, name)
        if isinstance(step, Splice) and step.joins is None:
            detail = "joins is None, and X states no joins. Set it, such as joins=[1000, 1830]."
            raise InputError("bad_parameter", detail)
        if self.signal:
            _validate_signal(x, self.signal)

    def _fit_step(self, step: Step, axis: Axis, x: Floats) -> tuple[Operation, Layout]:
        values = step.select_training_values(x, np.arange(len(x))) if step.needs_data else x[:0]
        try:
            return step.fit(Layout(axis.grid, axis.signal), values)
        except InputError as error:
            if error.code == "step_out_of_order" and not axis.has_signal:
                raise EstimatorInputError(
                    "signal_required",
                    f"{type(self).__name__} needs the signal of X, and signal is None. Set it to "
                    "'reflectance', 'reflectance_percent' or 'absorbance' on the first step.",
                ) from None
            if axis.has_positions:
                raise
            detail = error.detail.replace(str(axis.grid), f"X with n_features = {len(axis.grid)}")
            raise EstimatorInputError(error.code, detail) from None


class StepTransformer(AxisOutputMixin, _StepAdapter):
    """The base class of the preprocessing transformers. An unusable spectrum becomes NaN."""

    extra_parameters = (WAVELENGTHS, AXIS_UNIT, SIGNAL)
    attributes_docstring = """
        wavelengths_: The position of each output column, or None without positions.
        operation_: The fitted operation.
    """


def _validate_signal(x: Floats, signal: Signal) -> None:
    """Raise `InputError` if most of a subsample of `x` is outside the range of `signal`."""
    row_step, band_step = (max(1, size // SIGNAL_CHECK_SIZE) for size in x.shape)
    values, (low, high) = x[::row_step, ::band_step], get_plausible_range(signal)
    if 2 * np.count_nonzero((values < low) | (values > high)) > values.size:
        raise InputError(
            "no_usable_spectra",
            f"signal is {signal!r}, but X has a median of {np.nanmedian(values):.3g}, outside "
            f"{low:g} to {high:g}. Check signal, and that the values are not raw counts.",
        )
