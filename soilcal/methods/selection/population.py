"""Progress tracking for population-based searches."""

import numpy as np

from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.methods.method import Findings
from soilcal.methods.regression.regressor import Training
from soilcal.methods.regression.two_stage_scoring import FINALIST_COUNT, CachedScorer
from soilcal.methods.selection.selector import Selection, build_band_curve, build_error_curve


class PopulationTracker:
    """A scorer of successive populations that records the best subsets and band frequencies."""

    def __init__(self, training: Training, scorer: CachedScorer) -> None:
        self.training, self.scorer = training, scorer
        self.elites: list[tuple[float, Ints]] = []
        self.best_errors: list[float] = []
        self.frequency = np.zeros(len(training.positions))

    def score_population(self, band_masks: Mask) -> Floats:
        """Return the RMSE of each row of `band_masks` (individuals, bands); infinite if empty."""
        subsets = [row.nonzero()[0] for row in band_masks]
        has_bands = np.array([len(subset) > 0 for subset in subsets])
        errors = np.full(len(band_masks), np.inf)
        errors[has_bands] = self.scorer.score([subset for subset in subsets if len(subset)])
        order = errors.argsort(kind="stable")
        best = [index for index in order[:FINALIST_COUNT] if has_bands[index]]
        candidates = self.elites + [(errors[index], subsets[index]) for index in best]
        unique_candidates = {elite[1].tobytes(): elite for elite in candidates}.values()
        ranked = sorted(unique_candidates, key=lambda elite: (elite[0], len(elite[1])))
        self.elites = ranked[:FINALIST_COUNT]
        self.best_errors.append(self.elites[0][0])
        self.frequency += band_masks.mean(axis=0)
        return errors

    def build_selection(self, title: str, round_name: str) -> Selection:
        bands, error = self.scorer.select_best([subset for _, subset in self.elites])
        rounds = np.arange(1, len(self.best_errors) + 1)
        best_round = int(np.argmin(self.best_errors)) + 1
        frequency = self.frequency / len(rounds)
        curves = [
            build_error_curve(title, round_name, rounds, self.best_errors, best_round),
            build_band_curve(
                self.training, "Selection frequency", "Share of the subsets tried", frequency
            ),
        ]
        return Selection(bands=bands, findings=Findings(chosen={"rmsecv": error}, curves=curves))
