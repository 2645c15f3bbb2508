"""The Cubist regressor (Quinlan 1992, 1993): committees of rules with linear models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.methods.method import Curve, Findings, ScoreSurface
from soilcal.methods.regression.cubist.model import CubistModel, CubistScaling
from soilcal.methods.regression.cubist.neighbors import (
    MAX_NEIGHBORS,
    CubistNeighbors,
    estimate_mean_distance,
)
from soilcal.methods.regression.cubist.rules import CubistRules, extend_limit
from soilcal.methods.regression.regressor import MAX_FOLDS, Training, TunedRegression
from soilcal.methods.regression.two_stage_scoring import (
    MAX_FINAL_ROWS,
    MAX_SCREENING_ROWS,
    TrialScorer,
    TwoStageRegressor,
    TwoStageScorer,
    compute_held_out_rmse,
)

COMMITTEE_CANDIDATES = (1, 5, 10, 20)
NEIGHBOR_CANDIDATES = (0, 3, 5, 9)
UNLIMITED_ROWS = 2**62


@dataclass(frozen=True)
class PartialFolds:
    """Cross-validation that stops once `min_held_out_rows` rows have been held out."""

    folds: int
    min_held_out_rows: int = UNLIMITED_ROWS
    max_rows: int = UNLIMITED_ROWS

    def __call__(self, training: Training) -> Iterator[tuple[Training, Ints]]:
        """Yield each split's training data and held-out row indices."""
        folds, held_out_count = training.assign_folds(self.folds), 0
        order = np.random.default_rng(training.seed).permutation(len(folds))
        for fold in range(folds.max() + 1):
            test_rows = np.flatnonzero(folds == fold)
            training_rows = order[folds[order] != fold]
            if held_out_count < self.min_held_out_rows and len(training_rows):
                yield (training.select_rows(np.sort(training_rows[: self.max_rows])), test_rows)
                held_out_count += len(test_rows)

    def estimate_seconds(self, committees: int, samples: int, bands: float) -> float:
        fit_count = min(self.folds, np.ceil(self.min_held_out_rows * self.folds / samples))
        row_count = min(samples - samples // self.folds, self.max_rows)
        return fit_count * _estimate_fit_seconds(committees, row_count, bands)


TUNING_ROWS = 400
SEARCH_COMMITTEES, FULL_FOLDS = 10, PartialFolds(10)
FINAL_COMMITTEES, FINAL_FOLDS = 5, PartialFolds(5, 600, MAX_FINAL_ROWS)
SCREENING_FOLDS = PartialFolds(3, 200, MAX_SCREENING_ROWS)
# RMSE from few committees is noisy, and its minimum often falls on a subset that is too small.
RMSE_TOLERANCE = 0.03


def _estimate_fit_seconds(committees: int, samples: int, bands: float) -> float:
    return 2e-3 + 1.5e-6 * (committees + 0.5) * samples * (bands + 3)


class Cubist(TwoStageRegressor):
    """Cubist: rules that each have a linear model, averaged over committees and adjusted by the
    residuals of the nearest calibration samples."""

    method: Literal["cubist"] = "cubist"
    committees: int | None = Field(None, ge=1, le=100)
    """The number of rule sets, each fitted to correct the previous one. Default: chosen from 1, 5,
    10 and 20 by cross-validation."""
    neighbors: int | None = Field(None, ge=0, le=MAX_NEIGHBORS)
    """The number of nearest samples that adjust a prediction; 0 uses only the rules. Default:
    chosen from 0, 3, 5 and 9 by cross-validation."""
    max_rules: int = Field(100, ge=1, le=1000)
    """The maximum number of rules per committee."""
    extrapolation: float = Field(0.05, ge=0, le=1)
    """How far a rule may predict beyond its training values, as a fraction of their range."""
    folds: int = Field(5, ge=2, le=MAX_FOLDS)
    """The number of cross-validation folds for tuning, which stops after 400 held-out samples."""

    def check(self, samples: int, bands: int) -> None:
        if self.neighbors and self.neighbors > samples:
            raise InputError(
                "too_many_neighbors",
                f"neighbors is {self.neighbors}, but a fit has {samples} samples. Lower it.",
            )

    def fit(self, training: Training) -> TunedRegression:
        committees, neighbors = self._get_candidates()
        held_out, surfaces, (row, column) = None, [], (0, 0)
        if len(committees) * len(neighbors) > 1:
            predictions = np.full((len(committees), len(neighbors), len(training.y)), np.nan)
            for fold_data, test_rows in PartialFolds(self.folds, TUNING_ROWS)(training):
                fold_fit = _CubistFit(self, fold_data, committees[-1])
                predictions[:, :, test_rows] = fold_fit.predict_grid(
                    training.x[test_rows], committees, neighbors
                )
            errors = np.apply_along_axis(compute_held_out_rmse, 2, predictions, training.y)
            row, column = divmod(int(errors.argmin()), len(neighbors))
            held_out = predictions[row, column]
            surfaces.append(
                ScoreSurface(
                    title="Choice of committees and neighbours",
                    x_label="Committees",
                    y_label="Neighbours",
                    z_label="RMSECV",
                    x=list(committees),
                    y=list(neighbors),
                    z=errors.tolist(),
                    chosen=(committees[row], neighbors[column]),
                )
            )
        model = _CubistFit(self, training, committees[row]).build_model(neighbors[column])
        findings = Findings(
            chosen={"committees": committees[row], "neighbors": neighbors[column]},
            notes=[_format_rules_note(model)],
            curves=[_build_usage_curve(model.rules, training.positions)],
            surfaces=surfaces,
            rules=list(model.format_rules(training.positions)),
        )
        return TunedRegression(model, held_out, findings)

    def engine(self, training: Training) -> TrialScorer:
        """Return a scorer that cross-validates the rules in 10 folds, without neighbours."""
        return self._build_scorer(training, self.committees or SEARCH_COMMITTEES, FULL_FOLDS)

    def build_two_stage_scorer(self, training: Training) -> TwoStageScorer:
        final = self._build_scorer(training, FINAL_COMMITTEES, FINAL_FOLDS)
        screening = self._build_scorer(training, 1, SCREENING_FOLDS)
        return TwoStageScorer(final, screening, RMSE_TOLERANCE)

    def estimate_score_seconds(self, samples: int, bands: float) -> float:
        return FULL_FOLDS.estimate_seconds(self.committees or SEARCH_COMMITTEES, samples, bands)

    def estimate_stage_seconds(self, samples: int, bands: float) -> tuple[float, float]:
        final = FINAL_FOLDS.estimate_seconds(FINAL_COMMITTEES, samples, bands)
        return final, SCREENING_FOLDS.estimate_seconds(1, samples, bands)

    def estimate_seconds(self, samples: int, bands: int) -> float:
        committees, neighbors = self._get_candidates()
        splitter = PartialFolds(self.folds, TUNING_ROWS)
        tuning = splitter.estimate_seconds(committees[-1], samples, bands)
        tuned = len(committees) * len(neighbors) > 1
        return tuned * tuning + _estimate_fit_seconds(committees[-1], samples, bands)

    def _get_candidates(self) -> tuple[Sequence[int], Sequence[int]]:
        return (
            COMMITTEE_CANDIDATES if self.committees is None else [self.committees],
            NEIGHBOR_CANDIDATES if self.neighbors is None else [self.neighbors],
        )

    def _build_scorer(
        self, training: Training, committees: int, splitter: PartialFolds
    ) -> TrialScorer:
        def fit_trial(subset: Training) -> _CubistTrialFit:
            fits = ((_CubistFit(self, data, committees), rows) for data, rows in splitter(subset))
            return _CubistTrialFit(subset, [(fit.build_model(0), rows) for fit, rows in fits])

        return TrialScorer(training, fit_trial)


class _CubistFit:
    """One Cubist fit, which also contains the models of all smaller committee counts."""

    def __init__(self, cubist: Cubist, training: Training, committees: int) -> None:
        self.cubist, self.seed = cubist, training.seed
        self.scaling = CubistScaling.fit(training.x, training.y)
        self.x = self.scaling.scale_spectra(training.x)
        self.y = self.scaling.scale_target(training.y)
        self.rules = CubistRules.fit(
            self.x, self.y, committees, cubist.max_rules, cubist.extrapolation
        )

    def build_model(self, neighbors: int) -> CubistModel:
        correction = self._build_neighbors(neighbors, self.rules.committees) if neighbors else None
        return CubistModel(scaling=self.scaling, rules=self.rules, neighbors=correction)

    def predict_grid(
        self, x: Floats, committees: Sequence[int], neighbors: Sequence[int]
    ) -> Floats:
        """Predict `x` for each parameter pair. Returns shape (committees, neighbors, rows)."""
        scaled = self.scaling.scale_spectra(x)
        rule_predictions = self.rules.predict_prefixes(scaled).T.copy()
        nearest = self._build_neighbors(MAX_NEIGHBORS, 1).find_nearest(scaled)

        def predict(committee_count: int, neighbor_count: int) -> Floats:
            uncorrected = rule_predictions[committee_count - 1]
            if not neighbor_count:
                return uncorrected
            correction = self._build_neighbors(neighbor_count, committee_count)
            return correction.correct_predictions(uncorrected, nearest)

        predicted = [[predict(size, count) for count in neighbors] for size in committees]
        return self.scaling.unscale_target(np.array(predicted))

    def _build_neighbors(self, count: int, committees: int) -> CubistNeighbors:
        margin = self.cubist.extrapolation * np.ptp(self.y)
        y_range = np.array([self.y.min(), self.y.max()])
        floor, ceiling = extend_limit(y_range, np.array([-margin, margin]))
        return CubistNeighbors(
            rows=self.x,
            residuals=self.y - self._training_predictions[:, committees - 1],
            count=count,
            farthest=self._max_distance,
            floor=floor,
            ceiling=ceiling,
        )

    @cached_property
    def _training_predictions(self) -> Floats:
        return self.rules.predict_prefixes(self.x)

    @cached_property
    def _max_distance(self) -> float:
        return estimate_mean_distance(self.x, self.seed)


@dataclass
class _CubistTrialFit:
    training: Training
    splits: list[tuple[CubistModel, Ints]]

    @cached_property
    def held_out(self) -> Floats:
        predicted = np.full(len(self.training.y), np.nan)
        for model, test_rows in self.splits:
            predicted[test_rows] = model.predict(self.training.x[test_rows])
        return predicted

    def compute_importance(self) -> Floats:
        rng = np.random.default_rng(self.training.seed)
        mse_increase = np.zeros(len(self.training.positions))
        for model, test_rows in self.splits:
            x = model.scaling.scale_spectra(self.training.x[test_rows])
            y = self.training.y[test_rows]
            error = np.mean((self.held_out[test_rows] - y) ** 2)
            for band in np.union1d(model.rules.condition_bands, model.rules.term_bands):
                original_column = x[:, band].copy()
                x[:, band] = rng.permutation(original_column)
                shuffled = model.scaling.unscale_target(model.rules.predict(x))
                x[:, band] = original_column
                mse_increase[band] += (np.mean((shuffled - y) ** 2) - error) / len(self.splits)
        return mse_increase


def _format_rules_note(model: CubistModel) -> str:
    default = model.scaling.unscale_target(np.array(model.rules.default))
    suffix = ", corrected by the errors on the nearest samples" if model.neighbors else ""
    return (
        f"A committee gives the mean of its rules that apply, or {default:.8g} if none does. "
        f"The prediction is the committees' mean{suffix}."
    )


def _build_usage_curve(rules: CubistRules, positions: Floats) -> Curve:
    used_bands = np.concatenate([rules.condition_bands, rules.term_bands])
    return Curve(
        title="Use of the bands in conditions and linear models",
        y_label="Uses per rule",
        x=positions.tolist(),
        y=(np.bincount(used_bands, minlength=len(positions)) / len(rules.intercepts)).tolist(),
    )
