"""Fitting of a recipe on one set of calibration rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from soilcal.core.grid import Grid
from soilcal.core.numerics.arrays import Floats, Ints, find_finite_rows
from soilcal.core.serialization import SerializableRecord
from soilcal.core.spectra import Spectra
from soilcal.fitting.samples import CalibrationSet, Samples
from soilcal.fitting.stacking import compute_stacking_weights
from soilcal.methods.method import Findings
from soilcal.methods.regression.regressor import (
    JointRegressor,
    Regressor,
    Training,
    TunedRegression,
)
from soilcal.methods.selection.selector import Selection
from soilcal.methods.transforms import DEFAULT_CEILING, AnyTransform
from soilcal.model.pipeline import Pipeline, WeightedEnsemble
from soilcal.recipes.recipe import Ensemble, Recipe

Selections = Mapping[str, Selection]


class Member(SerializableRecord, record="Member"):
    """The recipe and diagnostics of a fitted pipeline, which prediction does not need."""

    recipe: Recipe
    grid: Grid  # before selection
    selection: Findings | None
    regression: Findings


class FittedTarget(SerializableRecord, record="Fitted"):
    """One target's fitted model. `members` has one entry per pipeline of the ensemble."""

    blend: WeightedEnsemble
    members: list[Member]
    tuned: Floats  # per row: the inner cross-validation prediction, or NaN
    left_out: Ints
    reasons: list[str]

    def predict(self, values: Floats) -> tuple[Floats, Floats]:
        """Return predictions and spread for `values` (rows, bands); NaN for unusable rows."""
        with np.errstate(all="ignore"):
            return self.blend.predict(values, {})


class Candidate(NamedTuple):
    """A fitted pipeline that has no ensemble weight yet."""

    pipeline: Pipeline
    member: Member
    tuning_predictions: Floats


def fit_recipe(
    recipe: Recipe | Ensemble, spectra: Spectra, y: Floats, groups: Ints, seed: int = 0
) -> FittedTarget:
    """Fit `recipe` on the rows whose `y` is finite.

    Args:
        recipe: A single recipe or an ensemble.
        spectra: n spectra.
        y: Target values, shape (n,); NaN is missing.
        groups: Group labels, shape (n,). Inner splits never separate a group.
        seed: The seed of all random choices.

    Raises:
        InputError: If too few spectra are usable.
    """
    samples, rows = Samples(spectra, lambda _: y), np.flatnonzero(np.isfinite(y))
    return fit_target(recipe.members, CalibrationSet(samples, rows, groups, seed), "y")


def fit_target(recipes: Sequence[Recipe], train_set: CalibrationSet, target: str) -> FittedTarget:
    """Select bands for each of `recipes`, fit them, and stack them into one ensemble."""
    selections = [
        {target: select_bands(recipe, train_set, target)} if recipe.select else {}
        for recipe in recipes
    ]
    return fit_targets(recipes, train_set, [target], [target], selections)[target]


def select_bands(recipe: Recipe, train_set: CalibrationSet, target: str) -> Selection:
    assert recipe.select
    training, _ = train_set.build_target_training(recipe, target)
    return recipe.select.resolve_defaults(recipe.regress).select(training)


def fit_targets(
    recipes: Sequence[Recipe],
    train_set: CalibrationSet,
    targets: Sequence[str],
    joint_targets: Sequence[str],
    selections: Sequence[Selections],
) -> dict[str, FittedTarget]:
    """Fit one ensemble per target.

    `selections` has one entry per recipe. A joint regressor is trained on all `joint_targets`.
    """
    is_stacked = len(recipes) > 1
    candidates: dict[str, list[Candidate]] = {name: [] for name in targets}
    for recipe, bands in zip(recipes, selections, strict=True):
        if isinstance(recipe.regress, JointRegressor):
            fits = _fit_joint_targets(recipe, recipe.regress, train_set, joint_targets, bands)
        else:
            fit = partial(_fit_single_target, recipe, train_set, is_stacked)
            fits = {name: fit(name, bands.get(name)) for name in targets}
        for name in targets:
            candidates[name].append(fits[name])
    return {name: _stack_candidates(train_set, name, candidates[name]) for name in targets}


def cross_validate(regressor: Regressor, training: Training) -> Floats:
    """Return the 5-fold cross-validation prediction of each training row."""
    folds = training.assign_folds(5)
    predictions = regressor.predict_splits(training, folds != np.arange(folds.max() + 1)[:, None])
    return predictions[folds, np.arange(len(folds))]


def _fit_single_target(
    recipe: Recipe,
    train_set: CalibrationSet,
    is_stacked: bool,
    target: str,
    selection: Selection | None,
) -> Candidate:
    training, transform = train_set.build_target_training(recipe, target)
    if selection:
        training = training.select_bands(selection.bands)
    fit = recipe.regress.fit(training)
    if is_stacked and fit.held_out is None:
        fit = replace(fit, held_out=cross_validate(recipe.regress, training))
    rows = train_set.screen_rows(recipe).rows
    return _build_candidate(recipe, train_set, rows, training, transform, fit, selection)


def _fit_joint_targets(
    recipe: Recipe,
    regressor: JointRegressor,
    train_set: CalibrationSet,
    targets: Sequence[str],
    selections: Selections,
) -> dict[str, Candidate]:
    """Fit on the union of the selected bands, including rows that have only some of the targets."""
    screened, extra_rows = train_set.screen_rows(recipe), train_set.companion_rows
    has_value = np.isfinite([train_set.samples.values(name)[extra_rows] for name in targets])
    is_usable = has_value.any(axis=0) & find_finite_rows(screened.prepared.values[extra_rows])
    rows = np.union1d(screened.rows, extra_rows[is_usable])
    transformed = [train_set.transform_target(recipe, name, rows) for name in targets]
    training = train_set.build_training(recipe, rows, np.column_stack([y for y, _ in transformed]))
    if selections:
        bands = np.concatenate([selection.bands for selection in selections.values()])
        training = training.select_bands(np.unique(bands))
    fits = zip(targets, transformed, regressor.fit_jointly(training), strict=True)
    build = partial(_build_candidate, recipe, train_set, rows)
    return {
        name: build(replace(training, y=y), transform, fit, selections.get(name))
        for name, (y, transform), fit in fits
    }


def _build_candidate(
    recipe: Recipe,
    train_set: CalibrationSet,
    training_rows: Ints,
    training: Training,
    transform: AnyTransform | None,
    fit: TunedRegression,
    selection: Selection | None,
) -> Candidate:
    chain = train_set.screen_rows(recipe).prepared.chain
    tuning_predictions = np.full(len(train_set.groups), np.nan)
    ceiling = transform.compute_ceiling(training.y) if transform else DEFAULT_CEILING
    if fit.held_out is not None:
        predicted = transform.inverse(fit.held_out, ceiling) if transform else fit.held_out
        tuning_predictions[training_rows] = predicted
    selected_chain = chain.select_bands(np.searchsorted(chain.grid.positions, training.positions))
    findings = selection.findings if selection else None
    return Candidate(
        Pipeline(chain=selected_chain, transform=transform, model=fit.model, ceiling=ceiling),
        Member(recipe=recipe, grid=chain.grid, selection=findings, regression=fit.findings),
        tuning_predictions,
    )


def _stack_candidates(
    train_set: CalibrationSet, target: str, candidates: list[Candidate]
) -> FittedTarget:
    tuning_predictions = np.column_stack([candidate.tuning_predictions for candidate in candidates])
    errors = tuning_predictions - train_set.samples.values(target)[:, None]
    errors = errors[find_finite_rows(errors)]
    weights = np.full(len(candidates), 1 / len(candidates))
    if len(candidates) > 1 and len(errors):
        weights = compute_stacking_weights(errors, train_set.seed)
    retained = list(compress(candidates, weights))
    screenings = [train_set.screen_rows(candidate.member.recipe) for candidate in retained]
    reasons = dict(item for result in screenings for item in result.exclusion_reasons.items())
    pipelines = [candidate.pipeline for candidate in retained]
    return FittedTarget(
        blend=WeightedEnsemble(pipelines=pipelines, weights=weights[weights > 0]),
        members=[candidate.member for candidate in retained],
        tuned=tuning_predictions[:, weights > 0] @ weights[weights > 0],
        left_out=np.array(list(reasons), dtype=np.int64),
        reasons=list(reasons.values()),
    )
