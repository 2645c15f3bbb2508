"""The base classes that adapt a method to scikit-learn's estimator interface."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from soilcal.core.numerics.arrays import Floats
from soilcal.fitting.samples import MIN_GROUPS
from soilcal.methods.method import Method, derive_seed
from soilcal.methods.regression.regressor import Training
from soilcal.sklearn.containers import attach_axis
from soilcal.sklearn.errors import EstimatorInputError
from soilcal.sklearn.validation import (
    encode_groups,
    resolve_axis,
    validate_parameters,
    validate_spectra,
    validate_targets,
)

MIN_TRAINING_ROWS = 3


class Parameter(NamedTuple):
    """A constructor parameter. `annotation` is source text."""

    name: str
    annotation: str
    default: Any
    description: str


WAVELENGTHS = Parameter(
    "wavelengths",
    "ArrayLike | None",
    None,
    "The position of each column. Default: from the previous step or the column names.",
)
SEED = Parameter("seed", "int", 0, "The seed of all random choices, as in `soilcal.calibrate`.")


class Seed(Method):
    seed: int


class MethodEstimator[MethodType: Method](BaseEstimator):
    """An estimator whose parameters are the fields of `method_class`, and `extra_parameters`."""

    method_class: ClassVar[type[Any]]
    extra_parameters: ClassVar[tuple[Parameter, ...]] = ()
    # The last section of each subclass's docstring.
    attributes_docstring: ClassVar[str]

    def to_method(self) -> MethodType:
        """Return the validated method. Its `model_dump()` is the stage of a recipe.

        Raises:
            ValueError: If a parameter is invalid.
        """
        names = self.method_class.model_fields.keys() - {"method"}
        return validate_parameters(
            self.method_class, {name: getattr(self, name) for name in names}, self
        )


class SupervisedEstimator[MethodType: Method](MethodEstimator[MethodType]):
    """A selector or regressor, which is fitted on `Training` data."""

    extra_parameters = (WAVELENGTHS, SEED)
    wavelengths: ArrayLike | None
    seed: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def _build_training(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None) -> Training:
        """Validate the input and record its axis. The result's `y` has the shape of `y`."""
        seed = validate_parameters(Seed, {"seed": self.seed}, self).seed
        x = validate_spectra(self, X, reset=True, min_rows=MIN_TRAINING_ROWS)
        values = validate_targets(self, y, len(x))
        self._axis = axis = resolve_axis(X, x.shape[1], self.wavelengths)
        positions = axis.grid.positions if axis.has_positions else np.arange(float(x.shape[1]))
        group_indices = encode_groups(groups, len(x))
        return Training(
            axis.sort_bands(x), values, group_indices, positions, derive_seed(seed, "all")
        )


def split_targets(training: Training) -> list[Training]:
    """Return the training data of each target, on the rows that have a value of it."""
    columns: Floats = training.y.reshape(len(training.y), -1).T.copy()
    parts = []
    for index, y in enumerate(columns):
        has_value = ~np.isnan(y)
        labels, groups = np.unique(training.groups[has_value], return_inverse=True)
        if has_value.sum() < MIN_TRAINING_ROWS or len(labels) < MIN_GROUPS:
            raise EstimatorInputError(
                "too_few_samples",
                f"Column {index} of y has {has_value.sum()} values in {len(labels)} groups; at "
                f"least {MIN_TRAINING_ROWS} values in {MIN_GROUPS} groups are needed.",
            )
        x = training.x if has_value.all() else training.x[has_value]
        parts.append(Training(x, y[has_value], groups, training.positions, training.seed))
    return parts


class AxisOutputMixin:
    """Attaches the output axis to a transformer's result, after `set_output` has wrapped it."""

    _output_axis: Any

    def transform(self, X: ArrayLike) -> Any:
        """Transform the spectra `X` (samples, bands) into an array, or the frame of `set_output`.

        Raises:
            ValueError: If the columns of `X` differ from those seen in `fit`.
        """
        return attach_axis(super().transform(X), self._output_axis)  # type: ignore[misc]

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None, **fit_params: Any) -> Any:
        """Fit on the spectra `X` (samples, bands), and transform them."""
        output = super().fit_transform(X, y, **fit_params)  # type: ignore[misc]
        return attach_axis(output, self._output_axis)

    @property
    def wavelengths_(self) -> Floats | None:
        """The position of each output column, or None if the input had no positions."""
        return self._output_axis.positions.copy() if self._output_axis.has_positions else None
