"""Band subset scoring for searches: cached, and in two stages for slow regressors."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import Protocol

import numpy as np

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.methods.regression.regressor import Regressor, SubsetScorer, Training

FINALIST_COUNT = 4
SHORTLIST_SIZE = 12
RESIDUAL_BINS = 6
# Maximum training rows per model in each stage.
MAX_SCREENING_ROWS = 600
MAX_FINAL_ROWS = 2000


def compute_correlations(x: Floats, y: Floats) -> Floats:
    """Return Pearson's r between each column of `x` and `y`, or 0 where either is constant."""
    x, y = x - x[0], y - y[0]  # so that a constant centres to exactly zero
    x -= x.mean(axis=0)
    y -= y.mean()
    scale = np.sqrt(np.einsum("ij,ij->j", x, x) * (y @ y))
    return (y @ x) / np.where(scale > 0, scale, np.inf)


class TrialFit(Protocol):
    """A regressor fitted to a band subset, with predictions for held-out groups."""

    @property
    def held_out(self) -> Floats:
        """Each row's prediction; NaN if it was never held out."""

    def compute_importance(self) -> Floats:
        """Return each band's permutation importance: the increase in held-out MSE."""


class TrialScorer(SubsetScorer):
    """A scorer that fits each subset. It caches the last few fits for a following `rank` call."""

    def __init__(self, training: Training, fit_trial: Callable[[Training], TrialFit]) -> None:
        self.training = training
        self._fit_cached = lru_cache(FINALIST_COUNT)(
            lambda key: fit_trial(training.select_bands(np.array(key)))
        )

    def fit_trial(self, bands: Ints) -> TrialFit:
        return self._fit_cached(tuple(bands.tolist()))

    def score(self, subsets: Sequence[Ints]) -> Floats:
        fits = map(self.fit_trial, subsets)
        return np.array([compute_held_out_rmse(fit.held_out, self.training.y) for fit in fits])

    def rank(self, bands: Ints) -> Floats:
        """Return permutation importances. Correlation breaks the tie among unused bands."""
        importance = self.fit_trial(bands).compute_importance()
        abs_correlations = np.abs(compute_correlations(self.training.x[:, bands], self.training.y))
        return importance + 1e-9 * self.training.y.var() * abs_correlations


def compute_held_out_rmse(held_out: Floats, y: Floats) -> float:
    """Return the RMSE over the held-out rows, or the SD of `y` if there are none."""
    errors = (held_out - y)[~np.isnan(held_out)]
    return float(np.sqrt(np.mean(errors**2)) if len(errors) else y.std())


class _ScoreCache:
    """A memoized `SubsetScorer.score`, keyed by a hash of each subset."""

    def __init__(self, scorer: SubsetScorer) -> None:
        self.scorer = scorer
        self.scores: dict[bytes, float] = {}

    def __call__(self, subsets: Sequence[Ints]) -> Floats:
        keys = [blake2b(bands.tobytes(), digest_size=16).digest() for bands in subsets]
        uncached = {
            key: bands for key, bands in zip(keys, subsets, strict=True) if key not in self.scores
        }
        if uncached:
            scores = self.scorer.score([*uncached.values()]).tolist()
            self.scores.update(zip(uncached, scores, strict=True))
        return np.array([self.scores[key] for key in keys])


class CachedScorer:
    """The scoring interface of a search. This base class scores every candidate in full, once."""

    # Relative difference within which two `score_final` results count as equal.
    tolerance = 0.0

    def __init__(self, scorer: SubsetScorer) -> None:
        self.rank = scorer.rank
        # `score` guides a search and `score_final` picks its result. Do not compare the two.
        self.score = self.score_final = _ScoreCache(scorer)

    def select_best(self, subsets: Sequence[Ints]) -> tuple[Ints, float]:
        """Return the best subset and its RMSE from `score_final`."""
        errors = self.score_final(subsets)
        return subsets[int(errors.argmin())], float(errors.min())

    def shortlist_bands(self, selected_bands: Ints, candidates: Ints) -> Ints:
        """Return the `candidates` worth scoring as the next addition to `selected_bands`."""
        return candidates


class TwoStageScorer(CachedScorer):
    """A scorer that screens all candidates with a cheap model and rescores only the best few."""

    def __init__(
        self, final_scorer: TrialScorer, screening_scorer: TrialScorer, tolerance: float = 0
    ) -> None:
        super().__init__(final_scorer)
        self.tolerance = tolerance
        self.score = _ScoreCache(screening_scorer)
        self.final_scorer, self.training = final_scorer, final_scorer.training

    def select_best(self, subsets: Sequence[Ints]) -> tuple[Ints, float]:
        unique_subsets = list({bands.tobytes(): bands for bands in subsets}.values())
        if len(unique_subsets) > FINALIST_COUNT:
            order = np.argsort(self.score(unique_subsets), kind="stable")
            unique_subsets = [unique_subsets[index] for index in order[:FINALIST_COUNT]]
        return super().select_best(unique_subsets)

    def shortlist_bands(self, selected_bands: Ints, candidates: Ints) -> Ints:
        """Return the candidates that best explain the current residuals, linearly or by bins."""
        if len(candidates) <= SHORTLIST_SIZE:
            return candidates
        x = self.training.x
        held_out = self.final_scorer.fit_trial(selected_bands).held_out
        residuals = np.nan_to_num(self.training.y - held_out)
        basis, _ = np.linalg.qr(np.column_stack([np.ones(len(x)), x[:, selected_bands]]))
        linear_scores = np.abs(compute_correlations(x - basis @ (basis.T @ x), residuals))
        centred = residuals - residuals.mean()
        sums = np.add.reduceat(centred[self._sorted_rows], self._bin_starts, axis=1)
        binned_scores = np.sum(sums**2, axis=1)
        ranked = [
            _argsort_peaks_first(scores[candidates]) for scores in (linear_scores, binned_scores)
        ]
        interleaved = dict.fromkeys(np.column_stack(ranked).ravel().tolist())
        return candidates[list(interleaved)[:SHORTLIST_SIZE]]

    @cached_property
    def _sorted_rows(self) -> Ints:
        return np.argsort(self.training.x.T, axis=1, kind="stable")

    @property
    def _bin_starts(self) -> Ints:
        return np.unique(np.arange(RESIDUAL_BINS) * len(self.training.y) // RESIDUAL_BINS)


class TwoStageRegressor(Regressor):
    """A regressor slow enough that searches score its band subsets in two stages."""

    @abstractmethod
    def build_two_stage_scorer(self, training: Training) -> TwoStageScorer: ...

    @abstractmethod
    def estimate_stage_seconds(self, samples: int, bands: float) -> tuple[float, float]:
        """Estimate the time per score in the final stage and in the screening stage."""


def _argsort_peaks_first(scores: Floats) -> Ints:
    """Sort indices by descending score, local maxima first: adjacent bands are nearly redundant."""
    padded = np.pad(scores, 1)
    return np.lexsort((-scores, scores < np.maximum(padded[:-2], padded[2:])))
