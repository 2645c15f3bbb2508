"""The comparison plan: validate many recipes on the same splits, and rank them."""

import logging
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from soilcal.core.dataset import Dataset
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.fitting.held_out import HeldOutPredictions
from soilcal.methods.validation.bootstrap import Bootstrap
from soilcal.methods.validation.kfold import KFold
from soilcal.methods.validation.scheme import Scheme
from soilcal.model.description import Failure, Leaderboard, LeaderboardRow
from soilcal.plans.study import Study
from soilcal.plans.task_outputs import TaskOutputs
from soilcal.plans.trial_plan import TrialPlan
from soilcal.plans.trials import Trial
from soilcal.recipes.recipe import Recipe, resolve_scheme
from soilcal.recipes.specs import AnyRecipe, CalibrationSpec, ComparisonSpec, serialize_recipe

RESAMPLE_COUNT = 500
INTERVAL_QUANTILES = (0.025, 0.975)

logger = logging.getLogger(__name__)


@dataclass
class ComparisonEntry:
    """One leaderboard row, with its validation trial and final trial unless it is invalid."""

    row: LeaderboardRow
    trials: tuple[Trial, Trial] | None


class ComparisonPlan(TrialPlan):
    """A comparison divided into tasks. A recipe's failure is recorded in its leaderboard row."""

    keeps_models = False

    def __init__(
        self, spec: ComparisonSpec, dataset: Dataset, test_datasets: dict[str, Dataset]
    ) -> None:
        super().__init__(Study(spec, dataset, test_datasets))
        self.entries: list[ComparisonEntry] = []
        for target in spec.targets:
            members = [self.study.resolve_recipes(item, target) for item in spec.expanded_recipes]
            all_recipes = [recipe for recipes in members for recipe in recipes]
            folds = resolve_scheme(KFold(), all_recipes)
            for scheme in (resolve_scheme(scheme, all_recipes) for scheme in spec.schemes):
                for requested, recipes in zip(spec.expanded_recipes, members, strict=True):
                    row = _build_unscored_row(len(self.entries), target, requested, recipes, scheme)
                    self.entries.append(self._build_entry(row, recipes, scheme, folds))
        if not any(entry.trials for entry in self.entries) and (error := self.entries[0].row.error):
            raise InputError(error.code, error.detail)

    def _build_entry(
        self, row: LeaderboardRow, recipes: list[Recipe], scheme: Scheme, folds: Scheme
    ) -> ComparisonEntry:
        bootstrap = scheme if isinstance(scheme, Bootstrap) and scheme.fixed else None
        try:
            validation = self.add_trial(recipes, row.target, folds if bootstrap else scheme)
            final = self.add_trial(recipes, row.target, None, bootstrap)
        except InputError as error:
            row.error = self.handle_failure(error)
            return ComparisonEntry(row, None)
        return ComparisonEntry(row, (validation, final))

    def handle_failure(self, error: Exception) -> Failure:
        if isinstance(error, InputError):
            return Failure(code=error.code, detail=error.detail)
        if isinstance(error, OSError | MemoryError):
            raise error  # A system fault, not the recipe's: the task is retried.
        logger.exception("A recipe failed in a comparison")
        return Failure(code="method_failed", detail=f"{type(error).__name__}: {error}")

    def join_results(self, outputs: TaskOutputs) -> bytes:
        for _, entries in groupby(self.entries, lambda entry: (entry.row.target, entry.row.scheme)):
            results = [(entry.row, self._score_entry(entry, outputs)) for entry in entries]
            scored = [(row, rmse) for row, rmse in results if rmse is not None]
            scored.sort(key=lambda pair: pair[0].validation.rmse if pair[0].validation else 0)
            is_tied = True
            for rank, (row, rmse) in enumerate(scored, start=1):
                is_tied = is_tied and _is_tied(rmse, scored[0][1])
                row.rank, row.tied_with_best = rank, is_tied
        return Leaderboard(rows=[entry.row for entry in self.entries]).model_dump_json().encode()

    def _score_entry(self, entry: ComparisonEntry, outputs: TaskOutputs) -> Floats | None:
        """Fill in the row, and return its RMSE on each resample of the validation groups."""
        if not entry.trials:
            return None
        (validation_trial, final_trial), row, target = entry.trials, entry.row, entry.row.target
        try:
            held_out, validation = self.score_validation(validation_trial, target, outputs)
            row.tuning = self.score_tuning(final_trial, target, outputs)
        except InputError as error:
            row.error = self.handle_failure(error)
            return None
        row.validation = validation
        row.bands = outputs.get_split_results(final_trial, target)[0].bands
        row.seconds = sum(outputs.get_total_seconds(trial, target) for trial in entry.trials)
        validation_rows = np.concatenate(outputs.get_validation_rows(validation_trial.splitting))
        groups = self.study.groups[target].get_indices(validation_trial.splitting.group_by_site)
        rmse, r2 = self._bootstrap_metrics(held_out, groups, validation_rows)
        row.rmse_interval, row.r2_interval = _compute_interval(rmse), _compute_interval(r2)
        return rmse

    def _bootstrap_metrics(
        self, held_out: HeldOutPredictions, groups: Ints, validation_rows: Ints
    ) -> tuple[Floats, Floats]:
        """Return RMSE and R² per resample. All recipes draw the same groups, so they are paired."""
        group_labels = np.unique(groups[validation_rows])
        group_indices = np.searchsorted(group_labels, groups[held_out.rows])
        centred = held_out.observed - held_out.observed.mean()
        residuals = held_out.predicted - held_out.observed
        terms = (np.ones(len(centred)), residuals**2, centred, centred**2)
        sums = np.array([np.bincount(group_indices, term, len(group_labels)) for term in terms])
        rng, size = np.random.default_rng(self.study.seed), len(group_labels)
        draws = (rng.integers(size, size=size) for _ in range(RESAMPLE_COUNT))
        totals = [sums @ np.bincount(draw, minlength=size) for draw in draws]
        count, errors, total, squares = np.array(totals).T
        with np.errstate(all="ignore"):
            return np.sqrt(errors / count), 1 - errors / (squares - total**2 / count)


def build_row_spec(spec: ComparisonSpec, row: LeaderboardRow) -> CalibrationSpec:
    """Build the calibration spec that reproduces the model and scores of a leaderboard `row`."""
    targets = spec.targets if row.regress == "multitask" else [row.target]
    fields = {"targets": targets, "recipe": row.recipe, "validation": row.scheme}
    return CalibrationSpec.model_validate(fields | {"group_by": spec.group_by, "seed": spec.seed})


def _is_tied(rmse: Floats, best_rmse: Floats) -> bool:
    """Return whether a paired bootstrap cannot distinguish `rmse` from `best_rmse`.

    A third of the resamples omit any one outlying prediction, so the median must be close too.
    """
    is_median_close = np.nanmedian(rmse) <= np.nanquantile(best_rmse, INTERVAL_QUANTILES[1])
    return bool(is_median_close and np.nanquantile(rmse - best_rmse, INTERVAL_QUANTILES[0]) <= 0)


def _compute_interval(values: Floats) -> tuple[float, float] | None:
    finite = values[np.isfinite(values)]
    return tuple(np.quantile(finite, INTERVAL_QUANTILES).tolist()) if len(finite) else None


def _build_unscored_row(
    row_index: int, target: str, requested: AnyRecipe, recipes: list[Recipe], scheme: Scheme
) -> LeaderboardRow:
    recipe, is_ensemble = recipes[0], len(recipes) > 1
    name = requested if isinstance(requested, str) else "ensemble"
    steps = " + ".join(step.method for step in recipe.preprocess) or "none"
    return LeaderboardRow(
        row=row_index,
        target=target,
        recipe=serialize_recipe(requested),
        scheme=scheme.model_dump(mode="json"),
        preprocess=name if is_ensemble else steps,
        select=recipe.select.method if recipe.select and not is_ensemble else None,
        regress=name if is_ensemble else recipe.regress.method,
    )
