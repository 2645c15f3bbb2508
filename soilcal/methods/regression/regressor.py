"""Base classes for regressors, their training data, their results and band subset scorers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.numerics.folds import assign_folds
from soilcal.core.serialization import SerializableRecord
from soilcal.methods.method import Findings, Method

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

# More folds do not change the tuned parameters, and leave-one-out is quadratic in the rows.
MAX_FOLDS = 200
MAX_VALIDATION_ROWS = 1000
SCORER_FOLDS = 5

Folds = Annotated[int, Field(ge=2, le=MAX_FOLDS)] | Literal["loo"]


@dataclass(frozen=True)
class Training:
    """The training data of one fit. All values are finite.

    Attributes:
        x: Preprocessed spectra, shape (rows, bands).
        y: Target values, shape (rows,); (rows, targets) for a `JointRegressor`.
        groups: Group index per row. A group stays on one side of every inner split.
        positions: Band positions, shape (bands,).
        seed: Seed for all random choices of the fit.
    """

    x: Floats
    y: Floats
    groups: Ints
    positions: Floats
    seed: int

    def assign_folds(self, count: Folds = 10) -> Ints:
        """Return each row's fold index. There are at most as many folds as groups."""
        return assign_folds(self.groups, MAX_FOLDS if count == "loo" else count, self.seed)

    def sample_validation_rows(self) -> Ints:
        """Return up to `MAX_VALIDATION_ROWS` random rows, for tuning that needs a fit per row."""
        order = np.random.default_rng(self.seed).permutation(len(self.y))
        return np.sort(order[:MAX_VALIDATION_ROWS])

    def select_bands(self, bands: Ints) -> Training:
        return replace(self, x=self.x.take(bands, axis=1), positions=self.positions[bands])

    def select_rows(self, rows: Ints | Mask) -> Training:
        return replace(self, x=self.x[rows], y=self.y[rows], groups=self.groups[rows])


class Regression(SerializableRecord):
    """A fitted regressor, stored as arrays. `check` validates shapes: kernels check no bounds."""

    @abstractmethod
    def predict(self, x: Floats) -> Floats:
        """Predict one value per row of `x` (rows, bands), independently of the other rows."""

    def to_onnx(self, x: Tensor) -> Tensor:
        """Add the ONNX form of `predict` to the graph of `x`."""
        raise InputError("not_exportable", f"The regression model {self.record} has no ONNX form.")


@dataclass(frozen=True)
class TunedRegression:
    """The result of `Regressor.fit`: the model, its tuning predictions and diagnostics."""

    model: Regression
    # Each row's prediction from the inner splits that tuned the model; NaN if never held out.
    held_out: Floats | None = None
    findings: Findings = field(default_factory=Findings)


class SubsetScorer(ABC):
    """A regressor's interface for band searches. Bands are column indices of the training data."""

    @abstractmethod
    def score(self, subsets: Sequence[Ints]) -> Floats:
        """Return the held-out RMSE of each subset. Subsets are non-empty and sorted."""

    @abstractmethod
    def rank(self, bands: Ints) -> Floats:
        """Return each band's importance in a model of all `bands`; higher is more important."""


class Regressor(Method):
    """The base class of regression methods."""

    # The `method` that scores band subsets in this regressor's place, if this one is too slow.
    stand_in: ClassVar[str | None] = None

    @abstractmethod
    def fit(self, training: Training) -> TunedRegression: ...

    def check(self, samples: int, bands: int) -> None:
        """Raise `InputError` if the parameters need more `samples` or `bands`."""

    def estimate_seconds(self, samples: int, bands: int) -> float:
        """Estimate the time of one fit, for splitting a job into tasks."""
        return 0.01 + 3e-8 * samples * bands

    def predict_splits(self, training: Training, training_masks: Mask) -> Floats:
        """Fit each split of `training_masks` (splits, rows) and predict all rows, in that shape."""
        models = (self.fit(training.select_rows(rows)).model for rows in training_masks)
        return np.array([model.predict(training.x) for model in models])

    @classmethod
    def for_search(cls, max_components: int, folds: Folds) -> Self:
        """Create the regressor that scores band subsets for a search with these settings."""
        return cls()

    def engine(self, training: Training) -> SubsetScorer:
        """Return the band subset scorer. Override it if there is a faster way than refitting."""
        return RefittingScorer(self, training)

    def estimate_score_seconds(self, samples: int, bands: float) -> float:
        """Estimate the time that the scorer from `engine` takes per subset."""
        return SCORER_FOLDS * self.estimate_seconds(samples, round(bands))


class RefittingScorer(SubsetScorer):
    """The default scorer: cross-validated refits, and permutation importance for ranking."""

    def __init__(self, regressor: Regressor, training: Training) -> None:
        self.regressor, self.training = regressor, training
        folds = training.assign_folds(SCORER_FOLDS)
        self.held_out_masks = folds == np.unique(folds)[:, None]

    def score(self, subsets: Sequence[Ints]) -> Floats:
        subset_data = (self.training.select_bands(bands) for bands in subsets)
        errors = (
            self.regressor.predict_splits(subset, ~self.held_out_masks) - subset.y
            for subset in subset_data
        )
        return np.sqrt([np.mean(residuals[self.held_out_masks] ** 2) for residuals in errors])

    def rank(self, bands: Ints) -> Floats:
        subset, squared_errors = self.training.select_bands(bands), np.zeros(len(bands))
        shuffled = np.random.default_rng(subset.seed).permutation(subset.x)
        for held_out_mask in self.held_out_masks:
            model = self.regressor.fit(subset.select_rows(~held_out_mask)).model
            for band, column_mask in enumerate(np.eye(len(bands), dtype=bool)):
                x = np.where(column_mask, shuffled[held_out_mask], subset.x[held_out_mask])
                squared_errors[band] += np.sum((model.predict(x) - subset.y[held_out_mask]) ** 2)
        return squared_errors


class JointRegressor(Regressor):
    """A regressor that learns all targets in one fit."""

    @abstractmethod
    def fit_jointly(self, training: Training) -> list[TunedRegression]:
        """Return one result per column of `training.y`, in which missing values are NaN."""

    def fit(self, training: Training) -> TunedRegression:
        return self.fit_jointly(replace(training, y=training.y[:, None]))[0]
