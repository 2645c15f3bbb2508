"""Leardi's genetic algorithm for spectra (Leardi and González 1998; Leardi 2000).

Many short, fully elitist runs each give a few bands. The bands then enter the model in the order
of how often they were chosen. Chromosomes are small, so they are sets and not rows of bits.
"""

from bisect import insort
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from random import Random

import numpy as np
import scipy

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.methods.method import Findings
from soilcal.methods.regression.regressor import Training
from soilcal.methods.regression.two_stage_scoring import CachedScorer
from soilcal.methods.selection.rfe import compute_elimination_sizes
from soilcal.methods.selection.selector import Selection, build_band_curve, build_error_curve

Chromosome = frozenset[int]

STARTING_BANDS = 5
# The method and its mutation rate were designed for at most this many variables.
MAX_VARIABLES = 200
MAX_SHUFFLED_EXPLAINED_PERCENT = 10


@dataclass(frozen=True)
class _SelectionResult:
    bands: Ints
    error: float
    frequency: Floats
    sizes: list[int]
    errors: Floats


@dataclass(frozen=True)
class LeardiSearch:
    population: int
    max_bands: int
    mutation: float
    runs: int
    evaluations: int
    window: int
    selections: int
    size_step: float  # between the models of the last stage, as a share of their bands

    def select(self, training: Training, scorer: CachedScorer, rng: Random) -> Selection:
        band_count = len(training.positions)
        results = [self._select_once(band_count, scorer, rng) for _ in range(self.selections)]
        best = min(results, key=lambda result: result.error)
        common = reduce(np.intersect1d, [result.bands for result in results])
        findings = Findings(
            chosen={"rmsecv": best.error},
            curves=[
                build_band_curve(
                    training, "Selection frequency", "Share of the runs", best.frequency
                ),
                build_error_curve(
                    "Bands by frequency", "Bands kept", best.sizes, best.errors, len(best.bands)
                ),
            ],
            band_sets={"common": training.positions[common].tolist()},
        )
        return Selection(bands=best.bands, findings=findings)

    def compute_explained_percent(
        self, training: Training, scorer: CachedScorer, rng: Random
    ) -> float:
        """Return the cross-validated percentage of variance explained by the best of one run."""
        error, _ = self._run_evolution(np.ones(len(training.positions)), scorer, rng)
        return 100 * max(0, 1 - error**2 / training.y.var()) if np.ptp(training.y) else 0.0

    def _select_once(self, band_count: int, scorer: CachedScorer, rng: Random) -> _SelectionResult:
        counts, probabilities = np.zeros(band_count), np.ones(band_count)
        for run in range(1, self.runs + 1):
            counts[list(self._run_evolution(probabilities, scorer, rng)[1])] += 1
            smoothed = scipy.ndimage.uniform_filter1d(counts, self.window, mode="nearest").round(9)
            progress = run / self.runs
            probabilities = (1 - progress) / band_count + progress * smoothed / smoothed.sum()
        order = np.lexsort((-counts, -smoothed))
        max_size = min(int(np.count_nonzero(smoothed)), MAX_VARIABLES)
        sizes = compute_elimination_sizes(max_size, self.size_step)[::-1]
        subsets = [np.sort(order[:size]) for size in sizes]
        bands, error = scorer.select_best(subsets)
        return _SelectionResult(bands, error, smoothed / self.runs, sizes, scorer.score(subsets))

    def _run_evolution(
        self, probabilities: Floats, scorer: CachedScorer, rng: Random
    ) -> tuple[float, Chromosome]:
        breeder = _Breeder(self, probabilities, rng)
        ranked: list[tuple[float, Chromosome]] = []
        offspring = [breeder.create_chromosome() for _ in range(self.population)]
        for _ in range(1 + max(0, self.evaluations - self.population) // 2):
            for entry in zip(_score_chromosomes(scorer, offspring), offspring, strict=True):
                self._insert_chromosome(ranked, *entry)
            offspring = breeder.breed_children(ranked)
        return _prune_bands(*ranked[0], scorer)

    def _insert_chromosome(
        self, ranked: list[tuple[float, Chromosome]], error: float, chromosome: Chromosome
    ) -> None:
        """Insert into `ranked`, dropping any chromosome that has a subset at least as good."""
        if len(ranked) == self.population and error >= ranked[-1][0]:
            return
        if any(member <= chromosome for member_error, member in ranked if member_error <= error):
            return
        ranked[:] = [entry for entry in ranked if entry[0] < error or not chromosome <= entry[1]]
        insort(ranked, (error, chromosome), key=lambda entry: entry[0])
        del ranked[self.population :]


class _Breeder:
    def __init__(self, settings: LeardiSearch, probabilities: Floats, rng: Random) -> None:
        self.settings, self.rng = settings, rng
        self.bands, self.cumulative = range(len(probabilities)), probabilities.cumsum().tolist()
        self.expected_additions = settings.mutation * min(len(probabilities), MAX_VARIABLES)
        self.cumulative_rank_weights = list(accumulate(range(settings.population, 0, -1)))

    def create_chromosome(self) -> Chromosome:
        return self._repair_chromosome(
            self._draw_bands(self.rng.randint(1, 2 * STARTING_BANDS - 1))
        )

    def breed_children(self, ranked: list[tuple[float, Chromosome]]) -> list[Chromosome]:
        """Return two children by uniform crossover of rank-selected parents."""
        uniform = self.rng.random
        parents = self.rng.choices(
            ranked, cum_weights=self.cumulative_rank_weights[: len(ranked)], k=2
        )
        (_, parent_a), (_, parent_b) = parents
        swapped = {band for band in parent_a ^ parent_b if uniform() < 0.5}
        return [self._mutate(parent ^ swapped) for parent in (parent_a, parent_b)]

    def _mutate(self, bands: Chromosome) -> Chromosome:
        uniform, mutation_rate = self.rng.random, self.settings.mutation
        retained = [band for band in bands if uniform() >= mutation_rate]
        return self._repair_chromosome(
            retained + self._draw_bands(int(self.expected_additions + uniform()))
        )

    def _draw_bands(self, count: int) -> list[int]:
        return self.rng.choices(self.bands, cum_weights=self.cumulative, k=count)

    def _repair_chromosome(self, bands: list[int]) -> Chromosome:
        if len(bands) > self.settings.max_bands:
            bands = self.rng.sample(bands, self.settings.max_bands)
        return frozenset(bands or self._draw_bands(1))


def _score_chromosomes(scorer: CachedScorer, chromosomes: Iterable[Chromosome]) -> list[float]:
    return scorer.score([np.array(sorted(bands)) for bands in chromosomes]).tolist()


def _prune_bands(error: float, bands: Chromosome, scorer: CachedScorer) -> tuple[float, Chromosome]:
    """Drop, in one backward pass, each band whose removal does not increase the error."""
    for band in sorted(bands):
        if (
            len(bands) > 1
            and (pruned_error := _score_chromosomes(scorer, [bands - {band}])[0]) <= error
        ):
            error, bands = pruned_error, bands - {band}
    return error, bands


def report_suitability(findings: Findings, explained: float) -> None:
    findings.chosen["shuffled_explained_percent"] = explained
    verdict = (
        "the data suit a genetic algorithm"
        if explained < MAX_SHUFFLED_EXPLAINED_PERCENT
        else "it may be overfitting: rely only on the validation metrics"
    )
    findings.notes.append(
        f"On a shuffled target the search explained {explained:.1f}% of the variance, "
        f"against a limit of {MAX_SHUFFLED_EXPLAINED_PERCENT}%, so {verdict}."
    )
