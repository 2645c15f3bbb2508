"""An ensemble of local Gaussian processes, one per preprocessing chain of the `auto` recipe."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.core.spectra import Spectra
from soilcal.fitting.fit import Member
from soilcal.fitting.samples import CalibrationSet, Samples
from soilcal.fitting.stacking import compute_stacking_weights
from soilcal.methods.method import Findings
from soilcal.methods.regression.gaussian_process.local_regressor import LocalGaussianProcess
from soilcal.methods.regression.gaussian_process.model_averaging import Kernel, PriorMean
from soilcal.model.pipeline import Pipeline, WeightedEnsemble
from soilcal.recipes.auto import build_auto_recipe


@dataclass(frozen=True)
class LocalEnsembleFit:
    """The result of `fit_local_ensemble` on n samples.

    A prediction is the ensemble's value, plus `slope` times the prior mean, plus, for each extra
    kernel, the new sample's covariances with the n samples times that kernel's `weights`.
    """

    ensemble: WeightedEnsemble
    members: list[Member]
    slope: float
    weights: Floats  # (extra kernels, n)
    support: Floats  # (extra kernels,): the posterior probability that the kernel contributes
    held_out: Floats  # (n,): leave-one-group-out predictions


def fit_local_ensemble(
    spectra: Spectra,
    y: Floats,
    groups: Ints,
    prior_mean: PriorMean | None = None,
    extra_kernels: Sequence[Kernel] = (),
) -> LocalEnsembleFit:
    """Fit and stack local Gaussian processes on n usable spectra.

    `y` and `groups` have shape (n,). `y` is not transformed.
    """
    rows, process = np.arange(len(y)), LocalGaussianProcess()
    train_set = CalibrationSet(Samples(spectra, lambda _: y), rows, groups, seed=0)
    pipelines, members, averages = [], [], []
    for recipe in build_auto_recipe(spectra.grid, samples=0).members:
        chain = train_set.screen_rows(recipe).prepared.chain
        training = train_set.build_training(recipe, rows, y)
        model, average = process.fit_with_terms(training, prior_mean, extra_kernels)
        pipelines.append(Pipeline(chain=chain, transform=None, model=model))
        member = Member(recipe=recipe, grid=chain.grid, selection=None, regression=Findings())
        members.append(member)
        averages.append(average)
    held_out = np.column_stack([average.held_out for average in averages])
    member_weights = compute_stacking_weights(held_out - y[:, None], seed=0)
    pipelines = list(compress(pipelines, member_weights))
    return LocalEnsembleFit(
        ensemble=WeightedEnsemble(pipelines=pipelines, weights=member_weights[member_weights > 0]),
        members=list(compress(members, member_weights)),
        slope=float(member_weights @ [average.slope for average in averages]),
        weights=np.tensordot(member_weights, [average.weights[1:] for average in averages], 1),
        support=member_weights @ [average.support[1:] for average in averages],
        held_out=held_out @ member_weights,
    )
