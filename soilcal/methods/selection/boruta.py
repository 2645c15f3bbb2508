"""Boruta (Kursa and Rudnicki 2010)."""

from dataclasses import replace
from typing import Literal

import numpy as np
import scipy
from pydantic import Field

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.methods.method import Findings
from soilcal.methods.regression.random_forest.regressor import RandomForest, estimate_tree_seconds
from soilcal.methods.regression.regressor import Training
from soilcal.methods.regression.two_stage_scoring import MAX_SCREENING_ROWS
from soilcal.methods.selection.selector import Selection, Selector, build_band_curve, create_rng

MIN_SHADOWS = 5


class Boruta(Selector):
    """Boruta: keep the bands that are consistently more important in a random forest than the best
    shuffled copy of a band."""

    method: Literal["boruta"] = "boruta"
    race: bool = True
    """Save time with small forests and few rounds. False runs the published algorithm."""
    trees: int | None = Field(None, ge=10, le=5000)
    """The number of trees per round. Default: 100, or 500 if `race` is false."""
    rounds: int | None = Field(None, ge=5, le=1000)
    """The maximum number of rounds. Default: 25, or 100 if `race` is false."""
    significance: float = Field(0.01, gt=0, lt=0.5)
    """The significance level for confirming or rejecting a band, before Bonferroni correction."""

    def select(self, training: Training) -> Selection:
        rng, band_count = create_rng(training), len(training.positions)
        confirmed, rejected = np.zeros((2, band_count), dtype=bool)
        hits, trials = np.zeros((2, band_count), dtype=np.int64)
        alpha = self.significance / band_count
        for round_count in range(1, self._trees_and_rounds[1] + 1):
            undecided, active = ~confirmed & ~rejected, np.flatnonzero(~rejected)
            if not undecided.any():
                break
            importance = self._compute_importance(training, active, rng)
            hits[active] += importance[: len(active)] > importance[len(active) :].max()
            trials[active] += 1
            confirmed |= undecided & (
                scipy.special.bdtr(round_count - hits, round_count, 0.5) < alpha
            )
            rejected |= undecided & (scipy.special.bdtr(hits, round_count, 0.5) < alpha)
        tentative, hit_rate = ~confirmed & ~rejected, hits / trials
        findings = Findings(
            chosen={"rounds": int(trials.max())},
            curves=[
                build_band_curve(
                    training, "Wins over the shadows", "Share of rounds", hit_rate, 0.5
                )
            ],
            band_sets={
                "confirmed": training.positions[confirmed].tolist(),
                "tentative": training.positions[tentative].tolist(),
            },
        )
        return Selection.from_mask(confirmed | (tentative & (hit_rate > 0.5)), hit_rate, findings)

    def _compute_importance(
        self, training: Training, bands: Ints, rng: np.random.Generator
    ) -> Floats:
        """Return the importances of `bands`, followed by those of their shuffled shadow copies."""
        shadow_bands = np.resize(bands, max(len(bands), MIN_SHADOWS))
        augmented = training.select_bands(np.concatenate([bands, shadow_bands]))
        rng.permuted(augmented.x[:, len(bands) :], axis=0, out=augmented.x[:, len(bands) :])
        forest = RandomForest().fit_forest(
            replace(augmented, seed=int(rng.integers(2**31))),
            trees=self._trees_and_rounds[0],
            mtry=int(np.sqrt(len(augmented.positions))),
            max_rows=MAX_SCREENING_ROWS if self.race else None,
        )
        tree_importances = forest.compute_tree_importances()
        if self.race:  # in a small forest, the Z score of a band that few trees use is mostly noise
            return tree_importances.mean(axis=0)
        deviations = tree_importances.std(axis=0)
        return tree_importances.mean(axis=0) / np.where(deviations > 0, deviations, np.inf)

    def estimate_seconds(self, samples: int, bands: int) -> float:
        trees, rounds = self._trees_and_rounds
        rows = min(samples, MAX_SCREENING_ROWS) if self.race else samples
        return trees * rounds * estimate_tree_seconds(rows, np.sqrt(2 * bands))

    @property
    def _trees_and_rounds(self) -> tuple[int, int]:
        trees, rounds = (100, 25) if self.race else (500, 100)
        return self.trees or trees, self.rounds or rounds
