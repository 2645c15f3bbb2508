"""Iterative stepwise elimination (Boggia, Forina, Fossa and Mosti 1997)."""

from typing import Literal

from soilcal.methods.regression.components import estimate_pls_score_seconds
from soilcal.methods.regression.regressor import SubsetScorer, Training
from soilcal.methods.regression.two_stage_scoring import CachedScorer
from soilcal.methods.selection.pls_selector import PlsSelector
from soilcal.methods.selection.rfe import DropFraction, compute_elimination_sizes, eliminate_bands
from soilcal.methods.selection.selector import Selection


class Ise(PlsSelector):
    """Iterative stepwise elimination. Repeatedly drops the bands with the smallest |PLSR
    coefficient| x SD and refits. The subset with the lowest RMSECV is selected."""

    method: Literal["ise"] = "ise"
    drop: DropFraction = 0.02
    """The fraction of the remaining bands dropped per round; 0 drops one at a time."""

    def select(self, training: Training) -> Selection:
        return self.select_with_scorer(training, self.build_scorer(training))

    def select_with_scorer(self, training: Training, scorer: SubsetScorer) -> Selection:
        """Run the elimination with a custom `scorer`."""
        band_count = len(training.positions)
        return eliminate_bands("Stepwise elimination", band_count, self.drop, CachedScorer(scorer))

    def estimate_seconds(self, samples: int, bands: int) -> float:
        sizes = compute_elimination_sizes(bands, self.drop)
        return sum(
            2 * estimate_pls_score_seconds(samples, size) + 2e-8 * samples * size for size in sizes
        )
