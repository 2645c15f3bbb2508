"""The base class of band selectors, their result, and shared helpers."""

from abc import abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.serialization import SerializableRecord
from soilcal.methods.method import Curve, Findings, Method, derive_seed
from soilcal.methods.regression.regressor import Regressor, Training


class Selection(SerializableRecord, record="Selection"):
    """The selected band indices, non-empty and ascending, with the search's diagnostics."""

    bands: Ints
    findings: Findings

    def check(self) -> None:
        if not len(self.bands) or (np.diff(self.bands, prepend=-1) <= 0).any():
            raise ValueError("bands must be non-empty and strictly ascending")

    @classmethod
    def from_mask(cls, band_mask: Mask, scores: Floats, findings: Findings) -> Self:
        """Select the bands in `band_mask`, or the band with the highest score if it is empty."""
        if band_mask.any():
            return cls(bands=np.flatnonzero(band_mask), findings=findings)
        findings.notes.append("No band passed the test, so the best one was kept.")
        return cls(bands=np.array([scores.argmax()]), findings=findings)


class Selector(Method):
    @abstractmethod
    def select(self, training: Training) -> Selection: ...

    def resolve_defaults(self, regressor: Regressor) -> Self:
        """Return this selector with defaults filled in from the recipe's `regressor`.

        Recipes whose resolved selectors are equal share one selection.
        """
        return self

    def estimate_seconds(self, samples: int, bands: int) -> float:
        """Estimate the time of one selection, for splitting a job into tasks."""
        return 0.05 + 2e-7 * samples * bands


def create_rng(training: Training) -> np.random.Generator:
    """Create a random generator that is independent of the fold assignment."""
    return np.random.default_rng(derive_seed(training.seed, "selection"))


def build_band_curve(
    training: Training, title: str, y_label: str, values: Floats, threshold: float | None = None
) -> Curve:
    x, y = training.positions.tolist(), values.tolist()
    return Curve(title=title, y_label=y_label, x=x, y=y, threshold=threshold)


def build_error_curve(
    title: str, x_label: str, x: ArrayLike, rmse: ArrayLike, chosen: float
) -> Curve:
    steps, errors = np.asarray(x).tolist(), np.asarray(rmse).tolist()
    return Curve(title=title, x_label=x_label, y_label="RMSECV", x=steps, y=errors, chosen=chosen)


def select_best_subset(
    title: str, subsets: list[Ints], rmse: ArrayLike, tolerance: float = 0
) -> Selection:
    """Select the subset with the lowest RMSE; a tie goes to the smaller subset.

    With a relative `tolerance`, select the largest subset within it, except the largest of all.
    """
    sizes, subset_indices = np.unique([len(subset) for subset in subsets], return_index=True)
    errors = np.asarray(rmse)[subset_indices]
    within_tolerance = np.flatnonzero(errors[:-1] < (1 + tolerance) * errors.min())
    best = within_tolerance.max(initial=errors.argmin())
    curve = build_error_curve(title, "Bands kept", sizes, errors, sizes[best])
    findings = Findings(chosen={"rmsecv": float(errors[best])}, curves=[curve])
    return Selection(bands=subsets[subset_indices[best]], findings=findings)
