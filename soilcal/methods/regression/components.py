"""Selection of the number of components for PLSR and PCR."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.methods.method import Curve, Findings
from soilcal.methods.regression.regressor import Folds, Regressor

Components = Annotated[int, Field(ge=1, le=200)]
ComponentRule = Literal["lowest", "one_standard_error", "adjusted_r2_mean"]


def choose_components(held_out: Floats, y: Floats, folds: Ints, rule: ComponentRule) -> int:
    """Return the component count that `rule` selects, given held-out predictions (rows, counts)."""
    squared_errors = (held_out - y[:, None]) ** 2
    mse = squared_errors.mean(axis=0)
    best_index = int(mse.argmin())
    if rule == "lowest":
        return best_index + 1
    _, fold_indices = np.unique(folds, return_inverse=True)
    fold_mse = np.bincount(fold_indices, squared_errors[:, best_index]) / np.bincount(fold_indices)
    standard_error = fold_mse.std(ddof=1) / np.sqrt(len(fold_mse)) if len(fold_mse) > 1 else 0
    one_se_count = int(np.argmax(mse <= mse[best_index] + standard_error)) + 1
    if rule == "one_standard_error":
        return one_se_count
    degrees_of_freedom = np.maximum(len(y) - np.arange(1, len(mse) + 1) - 1, 1)
    adjusted_r2_count = int(np.argmin(mse / degrees_of_freedom)) + 1
    return (one_se_count + adjusted_r2_count + 1) // 2


def validate_min_max(name: str, minimum: int, maximum: int) -> None:
    if minimum > maximum:
        raise InputError(
            f"bad_{name}", f"min_{name} is {minimum}, above max_{name}, which is {maximum}."
        )


def estimate_pls_score_seconds(samples: int, bands: float) -> float:
    """Estimate the time to score one band subset by 10-fold PLS cross-validation."""
    return 5e-5 + 4e-6 * bands + 3e-8 * bands * min(bands, 2 * samples)


class ComponentRegressor(Regressor):
    components: Components | None = None
    """The number of components. Default: chosen by cross-validation."""
    min_components: Components = 1
    """The minimum number of components that cross-validation may choose."""
    max_components: Components = 20
    """The maximum number of components that cross-validation may choose."""
    folds: Folds = 10
    """The number of cross-validation folds for tuning, or `loo` for leave-one-out."""
    rule: ComponentRule = "lowest"
    """How the number of components is chosen. `lowest`: the lowest RMSECV. `one_standard_error`:
    the fewest components within one standard error of it. `adjusted_r2_mean`: the mean of that
    count and the count with the best adjusted R²."""

    @classmethod
    def for_search(cls, max_components: int, folds: Folds) -> Self:
        return cls(max_components=max_components, folds=folds)

    def estimate_score_seconds(self, samples: int, bands: float) -> float:
        folds = samples if self.folds == "loo" else self.folds
        return estimate_pls_score_seconds(samples, bands) * folds / 10

    def check(self, samples: int, bands: int) -> None:
        if self.components is None:
            validate_min_max("components", self.min_components, self.max_components)
        if self.components and self.components > min(samples - 1, bands):
            raise InputError(
                "too_many_components",
                f"components is {self.components}, but a fit on {samples} samples and {bands} "
                f"bands has at most {min(samples - 1, bands)}. Lower it, or omit it.",
            )

    def get_max_components(self, folds: Ints, bands: int) -> int:
        """Return the largest component count that `bands` and the smallest training fold allow."""
        row_count = len(folds) if self.components else len(folds) - int(np.bincount(folds).max())
        return max(1, min(self.components or self.max_components, row_count - 1, bands))

    def select_component_count(
        self, held_out: Floats, y: Floats, folds: Ints, rank: int
    ) -> tuple[int, Findings]:
        """Return the component count and its RMSECV curve. `held_out` is (rows, counts)."""
        max_count = max(1, min(held_out.shape[1], rank))
        count = max_count
        if self.components is None:
            count = choose_components(held_out[:, :max_count], y, folds, self.rule)
            count = min(max(count, self.min_components), max_count)
        curve = Curve(
            title="Choice of components",
            x_label="Components",
            y_label="RMSECV",
            x=list(range(1, max_count + 1)),
            y=np.sqrt(np.mean((held_out[:, :max_count] - y[:, None]) ** 2, axis=0)).tolist(),
            chosen=count,
        )
        requested_count = self.components or self.max_components
        cap_note = (
            f"Components were capped at {max_count}, not {requested_count}, "
            "by the sample count, band count or rank."
        )
        notes = [cap_note] if max_count < requested_count else []
        return count, Findings(chosen={"components": count}, curves=[curve], notes=notes)
