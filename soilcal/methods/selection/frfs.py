"""Forward recursive feature selection (Xiao and others 2022)."""

from typing import Literal

import numpy as np
from pydantic import Field

from soilcal.core.numerics.arrays import Ints
from soilcal.methods.regression.regressor import Training
from soilcal.methods.regression.two_stage_scoring import (
    FINALIST_COUNT,
    SHORTLIST_SIZE,
    CachedScorer,
)
from soilcal.methods.selection.search import Search
from soilcal.methods.selection.selector import Selection, select_best_subset


class Frfs(Search):
    """Forward recursive feature selection. Starts from the most important band and adds, one at a
    time, the band that lowers RMSECV most. It usually keeps the fewest bands."""

    method: Literal["frfs"] = "frfs"
    max_bands: int = Field(60, ge=1, le=1000)
    """The maximum number of bands to keep."""
    patience: int = Field(5, ge=1, le=1000)
    """Stop after this many consecutive additions that do not lower the best RMSECV."""

    def search(self, training: Training, scorer: CachedScorer) -> Selection:
        bands = np.arange(len(training.positions))
        subset, error = scorer.select_best([bands[[scorer.rank(bands).argmax()]]])
        subsets, errors = [subset], [error]
        while len(subset) < min(self.max_bands, len(bands)):
            candidates = scorer.shortlist_bands(subset, np.delete(bands, subset))
            subset, error = scorer.select_best(_extend_subset(subset, candidates))
            subsets.append(subset)
            errors.append(error)
            if len(errors) - 1 - np.argmin(errors) >= self.patience:
                break
        return select_best_subset("Forward selection", subsets, errors)

    def estimate_seconds(self, samples: int, bands: int) -> float:
        steps = min(self.max_bands, bands, 25 if self.is_two_stage else 50)
        score_counts = (SHORTLIST_SIZE, FINALIST_COUNT) if self.is_two_stage else (0, bands)
        step_seconds = self.estimate_cost(samples, steps / 2, *score_counts)
        return self.estimate_cost(samples, bands, 0, 1) + steps * step_seconds


def _extend_subset(subset: Ints, candidates: Ints) -> list[Ints]:
    rows = np.column_stack([np.tile(subset, (len(candidates), 1)), candidates])
    return list(np.sort(rows, axis=1))
