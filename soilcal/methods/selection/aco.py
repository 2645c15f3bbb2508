"""Ant colony optimisation (Dorigo 1992), as a max-min ant system over bands."""

from typing import Literal

import numpy as np
from pydantic import Field

from soilcal.methods.regression.regressor import Training
from soilcal.methods.regression.two_stage_scoring import FINALIST_COUNT, CachedScorer
from soilcal.methods.selection.population import PopulationTracker
from soilcal.methods.selection.search import Search
from soilcal.methods.selection.selector import Selection, build_band_curve, create_rng

# Keeps every band's selection probability away from 0 and 1.
MIN_PHEROMONE = 0.02
ELITE_FRACTION = 0.25


class Aco(Search):
    """Ant colony optimisation. Each ant samples a subset from per-band probabilities (pheromone),
    which then move towards the subsets with the lowest RMSECV."""

    method: Literal["aco"] = "aco"
    ants: int | None = Field(None, ge=2, le=500)
    """The number of subsets per iteration. Default: 30, or 12 with two-stage scoring."""
    iterations: int | None = Field(None, ge=1, le=2000)
    """The number of iterations. Default: 50, or 8 with two-stage scoring."""
    evaporation: float = Field(0.2, gt=0, le=1)
    """The fraction of the pheromone that each iteration replaces."""

    def search(self, training: Training, scorer: CachedScorer) -> Selection:
        ants, iterations = self._ants_and_iterations
        rng, tracker = create_rng(training), PopulationTracker(training, scorer)
        pheromone = np.full(len(training.positions), 0.5)
        deposits = np.arange(np.ceil(ELITE_FRACTION * ants), 0, -1)
        for _ in range(iterations):
            margins = pheromone - rng.random((ants, len(pheromone)))
            band_masks = margins > 0
            band_masks[np.arange(ants), margins.argmax(axis=1)] = True
            elite = tracker.score_population(band_masks).argsort(kind="stable")[: len(deposits)]
            pheromone += self.evaporation * (
                deposits @ band_masks[elite] / deposits.sum() - pheromone
            )
            pheromone = pheromone.clip(MIN_PHEROMONE, 1 - MIN_PHEROMONE)
        selection = tracker.build_selection("Ant colony", "Iteration")
        selection.findings.curves.append(
            build_band_curve(training, "Pheromone", "Chance", pheromone)
        )
        return selection

    def estimate_seconds(self, samples: int, bands: int) -> float:
        ants, iterations = self._ants_and_iterations
        return self.estimate_cost(samples, bands / 2, ants * iterations, FINALIST_COUNT)

    @property
    def _ants_and_iterations(self) -> tuple[int, int]:
        ants, iterations = (12, 8) if self.is_two_stage else (30, 50)
        return self.ants or ants, self.iterations or iterations
