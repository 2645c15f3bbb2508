"""The samples that recipes are fitted on, and the training subset of one fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile

import numpy as np
from pydantic import TypeAdapter

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints, find_finite_rows
from soilcal.core.spectra import Spectra
from soilcal.methods.preprocessing import Steps
from soilcal.methods.preprocessing.chain import Preprocessed
from soilcal.methods.preprocessing.step import Step
from soilcal.methods.regression.regressor import Training
from soilcal.methods.transforms import AnyTransform
from soilcal.recipes.recipe import Recipe

PREPROCESSING_CACHE_SIZE = 2
MIN_GROUPS = 2
UNUSABLE_SPECTRUM_REASON = (
    "Its spectrum is flat, or has missing or impossible values, in the bands that are read."
)
STEP_LIST = TypeAdapter[Sequence[Step]](Steps)


class Samples:
    """Spectra (rows, bands), and a lookup of each property's values (rows,); NaN is missing."""

    def __init__(self, spectra: Spectra, values: Callable[[str], Floats]) -> None:
        self.spectra, self.values = spectra, values
        self._preprocess_cached = lru_cache(PREPROCESSING_CACHE_SIZE)(
            lambda key: Preprocessed.from_spectra(spectra).apply_steps(STEP_LIST.validate_json(key))
        )

    def preprocess(self, steps: Sequence[Step], rows: Ints) -> Preprocessed:
        """Fit `steps` on `rows` and apply them to all rows. Leading stateless steps are cached."""
        stateless_steps = list(takewhile(lambda step: not step.needs_data, steps))
        prepared = self._preprocess_cached(STEP_LIST.dump_json(stateless_steps))
        return prepared.apply_steps(steps[len(stateless_steps) :], rows)


@dataclass(frozen=True)
class ScreeningResult:
    """Preprocessed spectra, the rows that passed screening, and the reason for each exclusion."""

    prepared: Preprocessed
    rows: Ints
    exclusion_reasons: dict[int, str]


@dataclass(frozen=True)
class CalibrationSet:
    """The training data of one fit. Target values of other rows are never read."""

    samples: Samples
    rows: Ints  # ascending; each has a value for the fitted targets
    groups: Ints  # for every row of `samples`
    seed: int
    # Rows without the target, whose other properties a joint regressor may be trained on.
    companion_rows: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    _screened: dict[str, ScreeningResult] = field(default_factory=dict, init=False)

    def screen_rows(self, recipe: Recipe) -> ScreeningResult:
        """Preprocess the spectra, and exclude unusable rows and outliers. The result is cached."""
        if (key := repr((recipe.preprocess, recipe.outliers))) not in self._screened:
            prepared = self.samples.preprocess(recipe.preprocess, self.rows)
            usable = find_finite_rows(prepared.values)[self.rows]
            exclusion_reasons = dict.fromkeys(self.rows[~usable].tolist(), UNUSABLE_SPECTRUM_REASON)
            rows = self.rows[usable]
            for rule in recipe.outliers:
                self._validate_group_count(rows)
                references = {name: self.samples.values(name)[rows] for name in rule.columns}
                outliers = rule.find_outliers(prepared.values[rows], references)
                exclusion_reasons |= {int(rows[row]): reason for row, reason in outliers.items()}
                rows = np.delete(rows, list(outliers))
            self._validate_group_count(rows)
            self._screened[key] = ScreeningResult(prepared, rows, exclusion_reasons)
        return self._screened[key]

    def transform_target(
        self, recipe: Recipe, target: str, rows: Ints
    ) -> tuple[Floats, AnyTransform | None]:
        y = self.samples.values(target)[rows]
        transform = recipe.resolve_transform(y[np.isfinite(y)])
        return transform.forward(y) if transform else y, transform

    def build_training(self, recipe: Recipe, rows: Ints, y: Floats) -> Training:
        """Build the selector's and regressor's input from `rows` and their values `y`."""
        prepared = self.screen_rows(recipe).prepared
        groups = np.unique(self.groups[rows], return_inverse=True)[1]
        return Training(prepared.values[rows], y, groups, prepared.chain.grid.positions, self.seed)

    def build_target_training(
        self, recipe: Recipe, target: str
    ) -> tuple[Training, AnyTransform | None]:
        """Build the training data for `target` from the screened rows, and return its transform."""
        rows = self.screen_rows(recipe).rows
        y, transform = self.transform_target(recipe, target, rows)
        return self.build_training(recipe, rows, y), transform

    def _validate_group_count(self, rows: Ints) -> None:
        if len(np.unique(self.groups[rows])) < MIN_GROUPS:
            raise InputError(
                "no_usable_spectra",
                f"Only {len(rows)} of {len(self.rows)} calibration samples are usable in the bands "
                "that the recipe reads. Trim or exclude the bad bands, or check the signal.",
            )
