"""Recursive feature elimination (Guyon and others 2002)."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from soilcal.methods.regression.regressor import Training
from soilcal.methods.regression.two_stage_scoring import CachedScorer
from soilcal.methods.selection.search import Search
from soilcal.methods.selection.selector import Selection, select_best_subset

DropFraction = Annotated[float, Field(ge=0, le=0.5)]


def compute_elimination_sizes(bands: int, drop: float) -> list[int]:
    sizes = [bands]
    while sizes[-1] > 1:
        sizes.append(sizes[-1] - max(1, int(drop * sizes[-1])))
    return sizes


def eliminate_bands(title: str, band_count: int, drop: float, scorer: CachedScorer) -> Selection:
    """Repeatedly refit and drop the least important bands; return the best subset."""
    subsets, errors = [np.arange(band_count)], []
    for size in compute_elimination_sizes(band_count, drop):
        if size < band_count:
            order = np.argsort(-scorer.rank(subsets[-1]), kind="stable")
            subsets.append(subsets[-1][np.sort(order[:size])])
        errors.append(scorer.score_final(subsets[-1:])[0])
    return select_best_subset(title, subsets, errors, scorer.tolerance)


class Rfe(Search):
    """Recursive feature elimination. Repeatedly drops the least important bands and refits, down to
    one band. The subset with the lowest RMSECV is selected."""

    method: Literal["rfe"] = "rfe"
    drop: DropFraction | None = None
    """The fraction of the remaining bands dropped per round; 0 drops one at a time. Default: 0.05,
    or 0.25 with two-stage scoring, or 0 if `race` is false."""

    def search(self, training: Training, scorer: CachedScorer) -> Selection:
        return eliminate_bands(
            "Recursive elimination", len(training.positions), self._drop_fraction, scorer
        )

    def estimate_seconds(self, samples: int, bands: int) -> float:
        sizes = compute_elimination_sizes(bands, self._drop_fraction)
        return sum(self.estimate_cost(samples, size, 0, 1.5) for size in sizes)

    @property
    def _drop_fraction(self) -> float:
        default = 0.25 if self.is_two_stage else 0.05 if self.race else 0
        return default if self.drop is None else self.drop
