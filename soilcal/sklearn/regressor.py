"""Regression methods as regressors."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from soilcal.core.numerics.arrays import Floats
from soilcal.methods.regression.linear import LinearModel
from soilcal.methods.regression.regressor import JointRegressor, Regressor
from soilcal.sklearn.base import SupervisedEstimator, split_targets
from soilcal.sklearn.errors import convert_input_errors
from soilcal.sklearn.validation import validate_fitted_axis, validate_spectra


class MethodRegressor(RegressorMixin, SupervisedEstimator[Regressor]):
    """The base class of the regressors."""

    attributes_docstring = """
        coef_: For a linear model, the coefficient of each column: shape (bands,) or
            (targets, bands).
        intercept_: For a linear model, a number or shape (targets,).
        findings_: The tuned values, in `chosen`, and the traces, in `curves`. A list, with one
            entry per target, if `y` has two dimensions.
        models_: The fitted model of each target.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Tune and fit the model, and return the estimator.

        Args:
            X: Spectra, shape (samples, bands), all finite.
            y: Laboratory values, shape (samples,) or (samples, targets). With several targets, NaN
                is a missing value.
            groups: Group labels, shape (samples,). Inner splits never separate a group.

        Raises:
            ValueError: If a parameter or the input is invalid.
        """
        regressor = self.to_method()
        with convert_input_errors():
            training = self._build_training(X, y, groups)
            parts = split_targets(training)
            regressor.check(min(len(part.y) for part in parts), len(training.positions))
            if isinstance(regressor, JointRegressor):
                columns = training.y.reshape(len(training.y), -1)
                joint = replace(training, y=columns).select_rows(~np.isnan(columns).all(axis=1))
                fits = regressor.fit_jointly(joint)
            else:
                fits = [regressor.fit(part) for part in parts]
        self._target_index = 0 if training.y.ndim == 1 else slice(None)
        self.findings_: Any = [fit.findings for fit in fits][self._target_index]
        self.models_ = [fit.model for fit in fits]
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predict the spectra `X` (samples, bands), in the shape of the fitted `y`.

        Raises:
            ValueError: If `X` is not finite, or its columns differ from those seen in `fit`.
        """
        check_is_fitted(self, "models_")
        x = validate_spectra(self, X, reset=False)
        validate_fitted_axis(X, self._axis)
        x = self._axis.sort_bands(x)
        return np.array([model.predict(x) for model in self.models_])[self._target_index].T

    @property
    def coef_(self) -> Floats:
        """The coefficient of each column of X. Only linear models have it."""
        coefficients = np.array([model.coefficients for model in self._get_linear_models()])
        return self._axis.restore_order(coefficients)[self._target_index]

    @property
    def intercept_(self) -> Any:
        """The intercept. Only linear models have it."""
        intercepts = np.array([model.intercept for model in self._get_linear_models()])
        return intercepts[self._target_index]

    def _get_linear_models(self) -> list[LinearModel]:
        check_is_fitted(self, "models_")
        if models := [model for model in self.models_ if isinstance(model, LinearModel)]:
            return models
        raise AttributeError(f"{type(self).__name__} is not linear, so it has no coefficients.")
