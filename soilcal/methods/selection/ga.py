"""Genetic algorithms (Holland 1975) in four codings."""

from dataclasses import replace
from random import Random
from typing import Any, Literal

import numpy as np
from pydantic import Field, model_validator

from soilcal.core.numerics.arrays import Float32Array, Floats
from soilcal.methods.method import derive_seed
from soilcal.methods.regression.regressor import Training
from soilcal.methods.regression.two_stage_scoring import FINALIST_COUNT, CachedScorer
from soilcal.methods.selection.leardi import LeardiSearch, report_suitability
from soilcal.methods.selection.population import PopulationTracker
from soilcal.methods.selection.search import Search
from soilcal.methods.selection.selector import Selection, create_rng

GENE_THRESHOLD = 0.5
MUTATED_GENE_FRACTION = 0.01
# BLX-alpha crossover: a child's gene may lie this fraction of the parents' gap outside it.
BLEND_ALPHA = 0.5
LEARDI_DEFAULTS = {"max_components": 15, "folds": 5}


class Ga(Search):
    """A genetic algorithm that evolves band subsets, with RMSECV as the fitness."""

    method: Literal["ga"] = "ga"
    coding: Literal["binary", "interval", "real", "leardi"] = "binary"
    """What a gene represents: a band (`binary`), a range of bands (`interval`), or a band's weight,
    selected above 0.5 (`real`). `leardi` keeps the bands that many short runs select most often,
    and defaults to 15 components and 5 folds."""
    population: int | None = Field(None, ge=4, le=500)
    """The population size. Default: 30, or 12 with two-stage scoring."""
    generations: int | None = Field(None, ge=1, le=2000)
    """The number of generations, except for `leardi`. Default: 100, or 10 with two-stage
    scoring."""
    crossover: float = Field(0.7, ge=0, le=1)
    """The probability that a child combines two parents. `leardi` always combines them."""
    mutation: float | None = Field(None, ge=0, le=1)
    """The probability that an individual mutates in about 1% of its genes (default: 0.3). For
    `leardi`, the probability per gene (default: 0.01)."""
    intervals: int = Field(40, ge=2, le=1000)
    """For `interval`: the number of equal ranges into which the bands are divided."""
    max_bands: int = Field(30, ge=1, le=500)
    """For `leardi`: the maximum number of bands in a chromosome."""
    runs: int | None = Field(None, ge=1, le=1000)
    """For `leardi`: the number of runs per selection. Default: 100, or 8 with two-stage scoring."""
    evaluations: int | None = Field(None, ge=10, le=2000)
    """For `leardi`: chromosomes evaluated per run. Default: 100, or 40 with two-stage scoring."""
    window: int = Field(3, ge=1, le=51)
    """For `leardi`: the number of bands over which the selection frequency is smoothed."""
    selections: int | None = Field(None, ge=1, le=20)
    """For `leardi`: the number of independent selections. The best is kept, and the bands common to
    all are reported. Default: 5, or 1 with two-stage scoring."""
    shuffles: int = Field(0, ge=0, le=200)
    """For `leardi`: the number of runs on a shuffled target, to test for overfitting."""

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, data: Any) -> Any:
        is_leardi = isinstance(data, dict) and data.get("coding") == "leardi"
        return LEARDI_DEFAULTS | data if is_leardi else data

    def search(self, training: Training, scorer: CachedScorer) -> Selection:
        if self.coding == "leardi":
            return self._search_leardi(training, scorer)
        rng, tracker = create_rng(training), PopulationTracker(training, scorer)
        bands = len(training.positions)
        gene_count = min(self.intervals, bands) if self.coding == "interval" else bands
        gene_indices = np.arange(bands) * gene_count // bands
        genes = rng.random((self._population, gene_count), dtype=np.float32)
        genes[0, genes[0].argmax()] = 1  # so that some individual has a band
        for _ in range(self._generations):
            errors = tracker.score_population((genes > GENE_THRESHOLD).take(gene_indices, axis=1))
            genes = self._breed_generation(genes, errors, rng)
        return tracker.build_selection("Genetic algorithm", "Generation")

    def _breed_generation(
        self, genes: Float32Array, errors: Floats, rng: np.random.Generator
    ) -> Float32Array:
        """Return the next generation, by binary tournament selection with one elite individual."""
        count, gene_count = genes.shape
        entrants_a, entrants_b = rng.integers(count, size=(2, 2, count))
        winners = np.where(errors[entrants_a] <= errors[entrants_b], entrants_a, entrants_b)
        parents_a, parents_b = genes[winners]
        crossed = rng.random((count, 1)) < self.crossover
        mix_weights = rng.random(genes.shape, dtype=np.float32)
        if self.coding == "real":
            mix_weights = mix_weights * (1 + 2 * BLEND_ALPHA) - BLEND_ALPHA
            children = (parents_a + crossed * mix_weights * (parents_b - parents_a)).clip(0, 1)
        else:
            children = np.where(crossed & (mix_weights < 0.5), parents_b, parents_a)
        mutants = np.flatnonzero(rng.random(count) < self._mutation)[:, None]
        mutation_count = int(np.ceil(MUTATED_GENE_FRACTION * gene_count))
        gene_indices = rng.integers(gene_count, size=(len(mutants), mutation_count))
        children[mutants, gene_indices] = 1 - children[mutants, gene_indices]
        children[0] = genes[errors.argmin()]
        return children

    def _search_leardi(self, training: Training, scorer: CachedScorer) -> Selection:
        rng, leardi = Random(derive_seed(training.seed, "selection")), self._leardi
        selection = leardi.select(training, scorer, rng)
        if self.shuffles:
            shuffled = _shuffle_targets(training, self.shuffles)
            percentages = [
                leardi.compute_explained_percent(data, self.build_scorer(data), rng)
                for data in shuffled
            ]
            report_suitability(selection.findings, float(np.mean(percentages)))
        return selection

    def estimate_seconds(self, samples: int, bands: int) -> float:
        if self.coding != "leardi":
            return self.estimate_cost(
                samples, bands / 2, 0.7 * self._population * self._generations, FINALIST_COUNT
            )
        leardi = self._leardi
        score_count = 1.2 * leardi.evaluations * (leardi.runs * leardi.selections + self.shuffles)
        final_seconds = self.estimate_cost(samples, min(bands, 60), 30, FINALIST_COUNT)
        run_seconds = self.estimate_cost(samples, min(bands, 12), score_count, 0)
        return run_seconds + leardi.selections * final_seconds

    @property
    def _population(self) -> int:
        return self.population or (12 if self.is_two_stage else 30)

    @property
    def _generations(self) -> int:
        return self.generations or (10 if self.is_two_stage else 100)

    @property
    def _mutation(self) -> float:
        default = 0.01 if self.coding == "leardi" else 0.3
        return default if self.mutation is None else self.mutation

    @property
    def _leardi(self) -> LeardiSearch:
        runs, evaluations, selections = (8, 40, 1) if self.is_two_stage else (100, 100, 5)
        return LeardiSearch(
            population=self._population,
            max_bands=self.max_bands,
            mutation=self._mutation,
            runs=self.runs or runs,
            evaluations=self.evaluations or evaluations,
            window=self.window,
            selections=self.selections or selections,
            size_step=0.3 if self.is_two_stage else 0,
        )


def _shuffle_targets(training: Training, count: int) -> list[Training]:
    """Return `count` copies with the group means of y permuted, so that replicates stay equal."""
    rng = create_rng(training)
    _, group_indices = np.unique(training.groups, return_inverse=True)
    means = np.bincount(group_indices, training.y) / np.bincount(group_indices)
    return [replace(training, y=rng.permutation(means)[group_indices]) for _ in range(count)]
