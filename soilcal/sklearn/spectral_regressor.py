"""A recipe as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from soilcal.core.dataset import Column, Dataset
from soilcal.core.errors import InputError
from soilcal.core.grid import AxisUnit
from soilcal.core.numerics.arrays import Floats
from soilcal.core.property_names import is_signed
from soilcal.core.serialization import loads
from soilcal.core.spectra import Signal, Spectra, get_plausible_range
from soilcal.fitting.constant_sums import find_sum_parts
from soilcal.fitting.held_out import clip_negative_predictions
from soilcal.interface.coverage import validate_coverage
from soilcal.interface.local_runner import run_plan
from soilcal.interface.model import SoilModel
from soilcal.methods.sampling.groups import MIN_SAMPLES
from soilcal.model.calibration import Calibration
from soilcal.plans.calibration import CalibrationPlan
from soilcal.recipes.specs import CalibrationSpec, resolve_recipe
from soilcal.sklearn.containers import get_column_names
from soilcal.sklearn.errors import EstimatorInputError, convert_input_errors
from soilcal.sklearn.recipe_parameters import get_recipe_parameters, set_recipe_parameters
from soilcal.sklearn.validation import (
    convert_numpy_values,
    resolve_axis,
    validate_fitted_axis,
    validate_spectra,
    validate_targets,
)

# An absorbance of 3 is a reflectance of 0.1 %. No soil spectrum has a higher median.
MAX_MEDIAN_ABSORBANCE = 3


class SpectralRegressor(RegressorMixin, BaseEstimator):
    """A scikit-learn regressor that predicts as `calibrate` does for the same seed.

    `set_params` and parameter searches reach into a preset or a dict with names such as
    `recipe__regress__components`, `recipe__preprocess__0__window` or
    `recipe__preprocess__savgol__window`.

    Args:
        wavelengths: The position of each column, shape (bands,). By default, from the previous
            step or the column names, or else evenly spaced.
        signal: "absorbance", "reflectance" or "reflectance_percent". If None, values too high for
            absorbance are read as percent reflectance. Others are used unconverted, and
            `to_model` then raises an error.
        recipe: "auto", a preset's name, or the stages as a dict.
        axis_unit: "nm" or "cm-1". May be None for an axis within 300 to 2,600 nm.
        seed: The seed of all random choices.

    Attributes:
        signal_: The signal that `fit` used.
    """

    def __init__(
        self,
        wavelengths: ArrayLike | None = None,
        signal: Signal | None = None,
        recipe: str | dict[str, Any] = "auto",
        axis_unit: AxisUnit | None = None,
        seed: int = 0,
    ) -> None:
        self.wavelengths = wavelengths
        self.signal = signal
        self.recipe = recipe
        self.axis_unit = axis_unit
        self.seed = seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name. With `deep`, those of the recipe's stages too."""
        return super().get_params(deep) | (get_recipe_parameters(self.recipe) if deep else {})

    def set_params(self, **params: Any) -> Self:
        """Set parameters, and return the estimator. Nested ones replace `recipe` with a new dict.

        Raises:
            ValueError: If there is no such parameter.
        """
        nested = {name: params.pop(name) for name in list(params) if name.startswith("recipe__")}
        super().set_params(**params)
        if nested:
            self.recipe = set_recipe_parameters(self.recipe, nested)
        return self

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the recipe once on all rows, and return the estimator.

        Args:
            X: Spectra, shape (samples, bands).
            y: Laboratory values, shape (samples,) or (samples, targets). With several targets, NaN
                is a missing value. A frame's column names become the targets' names.
            groups: Group labels, shape (samples,). Inner splits never separate a group.

        Raises:
            ValueError: If the input is invalid, or `X` is implausible for `signal`.
        """
        x = validate_spectra(self, X, reset=True, min_rows=MIN_SAMPLES)
        values = validate_targets(self, y, len(x))
        check_consistent_length(values, groups)
        columns = _build_columns(values, get_column_names(y))
        texts = {} if groups is None else {"group": np.asarray(groups).astype(str).tolist()}
        fields = {"recipe": self.recipe, "group_by": next(iter(texts), None), "seed": self.seed}
        fields = convert_numpy_values(fields) | {"targets": list(columns)}
        self._spec = CalibrationSpec.model_validate(fields)
        self._target_index = 0 if values.ndim == 1 else slice(None)
        self._model: SoilModel | None = None
        with convert_input_errors():
            axis = resolve_axis(X, x.shape[1], self.wavelengths, self.axis_unit)
            self._axis = axis.with_signal(self.signal)
            self._validate_axis()
            self.signal_ = self._resolve_signal(x)
            ids, spectra = [str(row) for row in range(len(x))], self._build_spectra(x.copy())
            self._dataset = Dataset(ids=ids, spectra=spectra, numbers=columns, texts=texts)
            plan = CalibrationPlan(self._spec, self._dataset, {})
            self.bounds_, self.fitted_ = plan.study.bounds, plan.fit_final_models()
        self._has_constant_sums = bool(find_sum_parts(columns))
        return self

    def predict(
        self, X: ArrayLike, return_interval: bool = False, coverage: float = 0.9
    ) -> Floats | tuple[Floats, Floats]:
        """Predict a value for each spectrum.

        Scorers need a number for every row, so a spectrum that the model would reject still gets a
        value. Its bounds are NaN. Targets that sum to a constant are adjusted by their held-out
        errors, so their first prediction runs the cross-validation.

        Args:
            X: Spectra, shape (samples, bands).
            return_interval: Whether to return bounds too. The first use runs the cross-validation.
            coverage: The nominal coverage of the intervals, between 0 and 1.

        Returns:
            The values, shape (samples,) or (samples, targets), or a tuple of them and their
            bounds, shape (samples, 2) or (samples, targets, 2).

        Raises:
            ValueError: If `X` has the wrong shape or `coverage` is out of range.
        """
        check_is_fitted(self)
        with convert_input_errors():
            validate_coverage(coverage)
        x = validate_spectra(self, X, reset=False)
        validate_fitted_axis(X, self._axis)
        spectra = self._build_spectra(x)
        values = self._predict_targets(spectra)[:, self._target_index]
        if not return_interval:
            return values
        estimates = self._get_model().calibration.estimate(spectra, coverage).targets.values()
        bounds = [np.column_stack([estimate.lower, estimate.upper]) for estimate in estimates]
        return values, np.stack(bounds, axis=1)[:, self._target_index]

    def to_model(self) -> SoilModel:
        """Return the equivalent `SoilModel`. The first use runs a 10-fold cross-validation.

        Raises:
            ValueError: If `signal` is None and could not be inferred.
        """
        check_is_fitted(self)
        if self._axis.signal is None and self.signal_ == "absorbance":
            raise EstimatorInputError(
                "signal_required",
                "A model records its signal, and X may be absorbance or reflectance. Set signal, "
                "and fit again.",
            )
        return self._get_model()

    def _predict_targets(self, spectra: Spectra) -> Floats:
        """Return the values (samples, targets), without the domain check."""
        x = self.bounds_.mask_outside(spectra.values)
        values = {name: fitted.predict(x)[0] for name, fitted in self.fitted_.items()}
        for total in self._get_model().calibration.sums if self._has_constant_sums else []:
            parts = total.adjust_parts(np.array([values[name] for name in total.targets]))
            values |= zip(total.targets, parts, strict=True)
        return np.column_stack(
            [
                clip_negative_predictions(column.values, values[name], is_signed(name))
                for name, column in self._dataset.numbers.items()
            ]
        )

    def _validate_axis(self) -> None:
        """Raise if the axis's unit is ambiguous, or a step needs positions and there are none."""
        self._axis.validate_unit()
        # The steps of `auto` are derived from the axis, so they suit any.
        if self._spec.recipe != "auto":
            for recipe in resolve_recipe(self._spec.recipe, self._axis.grid, 0).members:
                for step in recipe.preprocess:
                    self._axis.validate_step(step, f"The recipe's {dict(step)['method']} step")

    def _get_model(self) -> SoilModel:
        if self._model is None:
            output = run_plan(CalibrationPlan(self._spec, self._dataset, {}), None, progress=False)
            self._model = SoilModel.from_calibration(loads(output, Calibration), None)
        return self._model

    def _resolve_signal(self, x: Floats) -> Signal:
        median = float(np.median(x))
        is_percent = median > MAX_MEDIAN_ABSORBANCE and np.quantile(x, 0.01) > 0
        signal = self._axis.signal or ("reflectance_percent" if is_percent else "absorbance")
        # With neither signal nor wavelengths, X may be any features.
        is_spectral = self.signal is not None or self.wavelengths is not None
        low, high = get_plausible_range(signal)
        if is_spectral and (not low <= median <= high or (is_percent and signal == "absorbance")):
            raise InputError(
                "no_usable_spectra",
                f"X has a median of {median:.3g}, which cannot be {signal}. Check signal, and that "
                "the values are not raw counts.",
            )
        return signal

    def _build_spectra(self, x: Floats) -> Spectra:
        return Spectra(values=self._axis.sort_bands(x), grid=self._axis.grid, signal=self.signal_)


def _build_columns(y: Floats, names: tuple[str, ...] | None) -> dict[str, Column]:
    """Return a column per target. Without `names`, they are `y`, or `y0`, `y1` and so on."""
    names = ("y",) if y.ndim == 1 else names or tuple(f"y{index}" for index in range(y.shape[1]))
    if len(set(names)) < len(names):
        detail = f"The column names of y must be unique; got {list(names)}."
        raise EstimatorInputError("duplicate_column", detail)
    return {
        name: Column(values=values.copy(), below_limit=np.zeros(len(y), bool))
        for name, values in zip(names, y.reshape(len(y), -1).T, strict=True)
    }
