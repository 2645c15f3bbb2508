"""The random forest regressor (Breiman 2001), built on scikit-learn's trees."""

from functools import cached_property, partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats
from soilcal.methods.method import Curve, Findings, derive_seed
from soilcal.methods.regression.components import validate_min_max
from soilcal.methods.regression.random_forest.model import ForestModel
from soilcal.methods.regression.regressor import Training, TunedRegression
from soilcal.methods.regression.two_stage_scoring import (
    MAX_FINAL_ROWS,
    MAX_SCREENING_ROWS,
    TrialScorer,
    TwoStageRegressor,
    TwoStageScorer,
    compute_held_out_rmse,
)

Mtry = Annotated[int, Field(ge=1, le=10_000)]

MTRY_CANDIDATES = 4
TUNING_TREES = 100
SCREENING_TREES = 16
FINAL_TREES = 64


class ForestFit:
    """A forest fitted to bootstrap samples of whole groups, so out-of-bag rows are independent."""

    def __init__(
        self, training: Training, trees: int, mtry: int, min_split: int, max_rows: int | None
    ) -> None:
        from sklearn import config_context
        from sklearn.tree import DecisionTreeRegressor

        self.training = training
        # scikit-learn treats differences under 1e-7 as ties. Scaling by a power of two is exact.
        x_scales = _compute_binary_scales(training.x)
        y_scale = float(_compute_binary_scales(training.y))
        x, y = np.asfortranarray(training.x / x_scales, dtype=np.float32), training.y / y_scale
        groups, group_indices = np.unique(training.groups, return_inverse=True)
        draw_count = int(np.ceil(len(groups) * min(1, (max_rows or len(y)) / len(y))))
        # Separate random streams, so the bootstrap samples do not depend on the bands or mtry.
        bootstrap_rng = np.random.default_rng(derive_seed(training.seed, "bootstrap"))
        split_rng = np.random.RandomState(derive_seed(training.seed, "splits"))
        self.out_of_bag = np.empty((trees, len(y)), dtype=bool)
        fitted_trees = []
        with config_context(skip_parameter_validation=True, assume_finite=True):
            for tree_out_of_bag in self.out_of_bag:
                drawn_groups = bootstrap_rng.integers(len(groups), size=draw_count)
                counts = np.bincount(drawn_groups, minlength=len(groups))[group_indices]
                np.equal(counts, 0, out=tree_out_of_bag)
                tree = DecisionTreeRegressor(
                    max_features=mtry, min_samples_split=min_split, random_state=split_rng
                )
                fitted_trees.append(tree.fit(x, y, counts.astype(float), check_input=False).tree_)
        self.model = ForestModel.from_sklearn_trees(fitted_trees, x_scales, y_scale)

    @cached_property
    def held_out(self) -> Floats:
        return self.model.predict_out_of_bag(self.training.x, self.out_of_bag)

    def compute_tree_importances(self) -> Floats:
        x, y = self.training.x, self.training.y
        order = np.random.default_rng(self.training.seed).permutation(len(y))
        return self.model.compute_importance(x, np.array(y), self.out_of_bag, order)

    def compute_importance(self) -> Floats:
        return self.compute_tree_importances().mean(axis=0)


def _compute_binary_scales(values: Floats) -> Floats:
    """Return the next power of two above each column's SD."""
    return np.ldexp(1.0, np.frexp((values - values[0]).std(axis=0))[1])


def estimate_tree_seconds(samples: int, mtry: float) -> float:
    return 4e-4 + 5e-7 * samples * (mtry + 2)


class RandomForest(TwoStageRegressor):
    """Random forest: the mean of many regression trees. It models non-linear relations, but never
    predicts outside the range of the calibration values."""

    method: Literal["random_forest"] = "random_forest"
    trees: int = Field(500, ge=10, le=5000)
    """The number of trees."""
    mtry: Mtry | None = None
    """The number of bands tried at each split. Default: chosen by out-of-bag error."""
    min_mtry: Mtry = 2
    """The minimum `mtry` that tuning may choose."""
    max_mtry: Mtry = 20
    """The maximum `mtry` that tuning may choose."""
    min_split: int = Field(5, ge=2, le=1000)
    """The minimum number of samples needed to split a node."""

    def check(self, samples: int, bands: int) -> None:
        if self.mtry is None:
            validate_min_max("mtry", self.min_mtry, self.max_mtry)
        if self.mtry and self.mtry > bands:
            raise InputError(
                "mtry_too_large",
                f"mtry is {self.mtry}, but there are {bands} bands. Lower it, or omit it.",
            )

    def fit(self, training: Training) -> TunedRegression:
        candidates = self._get_mtry_candidates(len(training.positions))
        mtry, curves = candidates[0], []
        if len(candidates) > 1:
            trees = min(self.trees, TUNING_TREES)
            trials = (self.fit_forest(training, trees, mtry) for mtry in candidates)
            errors = [compute_held_out_rmse(trial.held_out, training.y) for trial in trials]
            mtry = candidates[np.argmin(errors)]
            curves.append(
                Curve(
                    title="Choice of mtry",
                    x_label="Bands tried at each split",
                    y_label="Out-of-bag RMSE",
                    x=candidates,
                    y=errors,
                    chosen=mtry,
                )
            )
        forest = self.fit_forest(training, self.trees, mtry)
        curves.append(
            Curve(
                title="Permutation importance",
                y_label="Added squared error",
                x=training.positions.tolist(),
                y=forest.compute_importance().tolist(),
            )
        )
        findings = Findings(chosen={"mtry": mtry, "trees": self.trees}, curves=curves)
        return TunedRegression(forest.model, forest.held_out, findings)

    def fit_forest(
        self, training: Training, trees: int, mtry: int | None = None, max_rows: int | None = None
    ) -> ForestFit:
        """Fit a forest. `mtry` defaults to a third of the bands, capped at `max_mtry`."""
        bands = len(training.positions)
        mtry = mtry or self.mtry or min(-(-bands // 3), self.max_mtry)
        return ForestFit(training, trees, min(mtry, bands), self.min_split, max_rows)

    def engine(self, training: Training) -> TrialScorer:
        """Return a scorer that uses the out-of-bag error of the full forest."""
        return TrialScorer(training, lambda subset: self.fit_forest(subset, self.trees))

    def build_two_stage_scorer(self, training: Training) -> TwoStageScorer:
        final = partial(self.fit_forest, trees=FINAL_TREES, max_rows=MAX_FINAL_ROWS)
        screening = partial(self.fit_forest, trees=SCREENING_TREES, max_rows=MAX_SCREENING_ROWS)
        return TwoStageScorer(TrialScorer(training, final), TrialScorer(training, screening))

    def estimate_score_seconds(self, samples: int, bands: float) -> float:
        return self.trees * estimate_tree_seconds(samples, min(bands / 3, self.max_mtry))

    def estimate_stage_seconds(self, samples: int, bands: float) -> tuple[float, float]:
        mtry = min(bands / 3, self.max_mtry)
        return (
            FINAL_TREES * estimate_tree_seconds(min(samples, MAX_FINAL_ROWS), mtry),
            SCREENING_TREES * estimate_tree_seconds(min(samples, MAX_SCREENING_ROWS), mtry),
        )

    def estimate_seconds(self, samples: int, bands: int) -> float:
        costs = [estimate_tree_seconds(samples, mtry) for mtry in self._get_mtry_candidates(bands)]
        tuning = min(self.trees, TUNING_TREES) * sum(costs) if len(costs) > 1 else 0
        return tuning + self.trees * costs[-1]

    def _get_mtry_candidates(self, bands: int) -> list[int]:
        bounds = [self.mtry] * 2 if self.mtry else [self.min_mtry, self.max_mtry]
        low, high = np.minimum(bounds, bands)
        return np.unique(np.geomspace(low, high, MTRY_CANDIDATES).round().astype(int)).tolist()
