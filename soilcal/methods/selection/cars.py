"""Competitive adaptive reweighted sampling (Li, Liang, Xu and Cao 2009)."""

from typing import Literal

import numpy as np
from pydantic import Field

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.methods.regression.components import estimate_pls_score_seconds
from soilcal.methods.regression.regressor import Training
from soilcal.methods.selection.pls_selector import PlsSelector
from soilcal.methods.selection.selector import Selection, create_rng, select_best_subset


class Cars(PlsSelector):
    """Competitive adaptive reweighted sampling. Each run fits PLSR to a random subset of the
    samples and keeps fewer bands, favouring large coefficients. The bands with the lowest RMSECV
    are selected."""

    method: Literal["cars"] = "cars"
    runs: int = Field(50, ge=2, le=1000)
    """The number of sampling runs, over which the band count falls to two."""
    sample_share: float = Field(0.8, ge=0.5, le=1)
    """The fraction of the samples used in each run."""

    def select(self, training: Training) -> Selection:
        scorer, rng = self.build_scorer(training), create_rng(training)
        band_count = len(training.positions)
        groups, group_indices = np.unique(training.groups, return_inverse=True)
        group_mask = np.arange(len(groups)) < np.ceil(self.sample_share * len(groups))
        subsets = [np.arange(band_count)]
        curves = [scorer.compute_rmse(subsets[0])]
        for quota in np.geomspace(band_count, min(2, band_count), self.runs).round().astype(int):
            bands, components = subsets[-1], self.select_component_count(curves[-1])
            training_mask = rng.permutation(group_mask)[group_indices]
            models = scorer.fit(bands, training_mask[None], components)
            weights = np.abs(models.compute_coefficients(components)[0])
            retained_bands = bands[_sample_by_weight(weights, quota, band_count, rng)]
            if len(retained_bands) < len(bands):
                subsets.append(retained_bands)
                curves.append(scorer.compute_rmse(retained_bands))
        errors = [curve[self.select_component_count(curve) - 1] for curve in curves]
        return select_best_subset("CARS", subsets, errors)

    def estimate_seconds(self, samples: int, bands: int) -> float:
        return self.runs * (estimate_pls_score_seconds(samples, bands / 3) + 4e-9 * samples * bands)


def _sample_by_weight(weights: Floats, quota: int, draws: int, rng: np.random.Generator) -> Ints:
    """Sample the `quota` largest weights `draws` times by weight; return the indices drawn."""
    top_indices = np.sort(np.argsort(-weights, kind="stable")[:quota])
    probabilities = weights[top_indices] + np.finfo(float).tiny
    return top_indices[rng.multinomial(draws, probabilities / probabilities.sum()) > 0]
