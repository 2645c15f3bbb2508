"""The stages that calibrations and comparisons share: split, select, fit and join."""

import time
from abc import abstractmethod
from itertools import compress
from typing import Any

import numpy as np

from soilcal.core.numerics.arrays import Ints
from soilcal.core.property_names import is_signed
from soilcal.core.serialization import dumps
from soilcal.fitting.fit import fit_targets, select_bands
from soilcal.fitting.held_out import (
    HeldOutPredictions,
    compute_tuning_scores,
    compute_validation_scores,
)
from soilcal.fitting.resampling import check_resampling, resample_fixed
from soilcal.fitting.samples import CalibrationSet
from soilcal.methods.method import derive_seed
from soilcal.methods.selection.selector import Selection
from soilcal.methods.validation.bootstrap import Bootstrap
from soilcal.methods.validation.dataset import OnDataset
from soilcal.methods.validation.scheme import Scheme
from soilcal.model.description import Failure, Scores
from soilcal.plans.base import OutputReader, Plan
from soilcal.plans.checks import check_preprocessing, check_stages
from soilcal.plans.study import Study
from soilcal.plans.task_outputs import SplitResult, Splits, TaskOutputs, TaskResult
from soilcal.plans.trials import Splitting, Trial
from soilcal.recipes.recipe import Recipe


class TrialPlan(Plan):
    """A plan that runs trials of recipes on validation splits. Identical trials run once."""

    keeps_models: bool

    def __init__(self, study: Study) -> None:
        self.study, self.targets = study, list(study.y)
        self._splittings: dict[str, Splitting] = {}
        self._trials: dict[str, dict[str, Trial]] = {"select": {}, "fit": {}}
        self._band_counts: dict[str, int] = {}
        self._tasks: dict[str, list[Trial]] = {"select": [], "fit": []}

    @property
    def stages(self) -> dict[str, int]:
        counts = {stage: len(tasks) for stage, tasks in self._tasks.items() if tasks}
        return {"split": len(self._splittings), **counts, "join": 1}

    @property
    def fingerprint(self) -> str:
        """A hash that is equal for two plans only if their tasks do the same work."""
        partitions = [
            (key, trial.targets, trial.splits_per_task)
            for trials in self._trials.values()
            for key, trial in trials.items()
        ]
        return str(derive_seed(0, self.stages, partitions, [*self._splittings]))

    def run_task(self, stage: str, task_index: int, read_output: OutputReader) -> bytes:
        outputs = TaskOutputs(self._splittings.values(), read_output)
        if stage == "join":
            return self.join_results(outputs)
        if stage == "split":
            splitting = list(self._splittings.values())[task_index]
            rows = self._split_rows(splitting.scheme, splitting.target, splitting.group_by_site)
            return dumps(Splits(held=rows))
        trial, start_time = self._tasks[stage][task_index], time.perf_counter()
        splits = trial.get_task_splits(task_index)
        fields: dict[str, Any]
        try:
            if stage == "select":
                selections = [self._select_bands(trial, split, outputs) for split in splits]
                fields = {"selections": selections}
            else:
                fields = {"outcomes": [self._fit_split(trial, split, outputs) for split in splits]}
        except Exception as error:
            fields = {"failure": self.handle_failure(error)}
        return dumps(TaskResult(**fields, seconds=time.perf_counter() - start_time))

    @abstractmethod
    def join_results(self, outputs: TaskOutputs) -> bytes: ...

    @abstractmethod
    def handle_failure(self, error: Exception) -> Failure:
        """Return the failure to record for a task's `error`, or raise it to fail the job."""

    def add_trial(
        self,
        recipes: list[Recipe],
        target: str,
        scheme: Scheme | None,
        resampling: Bootstrap | None = None,
        group_by_site: bool = True,
    ) -> Trial:
        """Register the trial that fits `recipes` for `target`, or reuse an identical one.

        Raises:
            InputError: If a recipe cannot run on these samples.
        """
        splitting_key, splitting = self._register_splitting(scheme, target, group_by_site)
        is_joint = any(recipe.is_joint for recipe in recipes)
        sample_count, seconds = splitting.min_training_samples, 0.0
        band_counts = [self._get_band_count(recipe) for recipe in recipes]
        targets = self.targets if is_joint else [target]
        for recipe, band_count in zip(recipes, band_counts, strict=True):
            check_stages(self.study, recipe, targets, sample_count, band_count)
            seconds += recipe.regress.estimate_seconds(sample_count, band_count)
        if resampling:
            check_resampling(resampling, recipes)
        key = repr((splitting_key, recipes, resampling, None if is_joint else target))
        trial = self._register_trial("fit", key, Trial(splitting, recipes, [], seconds, resampling))
        trial.selections = trial.selections or [{} for _ in recipes]
        if target not in trial.targets:
            trial.targets.append(target)
        for recipe, selections in zip(recipes, trial.selections, strict=True):
            if recipe.select:
                selector = recipe.select.resolve_defaults(recipe.regress)
                inputs = (recipe.preprocess, recipe.transform, recipe.outliers)
                key = repr((splitting_key, inputs, selector, target))
                seconds = selector.estimate_seconds(sample_count, self._get_band_count(recipe))
                selection_trial = Trial(splitting, [recipe], [target], seconds)
                selections[target] = self._register_trial("select", key, selection_trial)
        return trial

    def score_validation(
        self, trial: Trial, target: str, outputs: TaskOutputs
    ) -> tuple[HeldOutPredictions, Scores]:
        """Return the held-out predictions of `trial` and their scores."""
        study, splitting = self.study, trial.splitting
        results = outputs.get_split_results(trial, target)
        assert splitting.scheme
        splits = [(result.rows, result.predicted, result.spread) for result in results]
        held_out = HeldOutPredictions.from_splits(study.y[target], splits, self._is_signed(target))
        groups, labelled_rows = study.groups[target], study.get_labelled_rows(target)
        group_labels = groups.get_indices(splitting.group_by_site)
        # The label names the grouping column only if it merges distinct soils.
        group_count = len(np.unique(group_labels[labelled_rows]))
        column = (
            groups.column if group_count < len(np.unique(groups.soils[labelled_rows])) else None
        )
        label = splitting.scheme.format_label(splitting.split_count, column)
        return held_out, compute_validation_scores(
            held_out, splitting.scheme, label, trial.recipes, group_labels, labelled_rows
        )

    def score_tuning(self, trial: Trial, target: str, outputs: TaskOutputs) -> Scores | None:
        [final] = outputs.get_split_results(trial, target)
        assert final.tuned is not None
        y, signed = self.study.y[target], self._is_signed(target)
        if scores := compute_tuning_scores(y, final.tuned, trial.recipes, signed):
            scores.resamples = final.resamples
        return scores

    def _is_signed(self, target: str) -> bool:
        return is_signed(target, self.study.dataset.get_target(target).unit)

    def _register_trial(self, stage: str, key: str, new_trial: Trial) -> Trial:
        trial = self._trials[stage].setdefault(key, new_trial)
        if trial is new_trial:
            tasks = self._tasks[stage]
            task_count = -(-trial.splitting.split_count // trial.splits_per_task)
            trial.task_indices = range(len(tasks), len(tasks) + task_count)
            tasks += [trial] * task_count
        return trial

    def _get_band_count(self, recipe: Recipe) -> int:
        if (key := repr(recipe.preprocess)) not in self._band_counts:
            self._band_counts[key] = check_preprocessing(self.study, recipe)
        return self._band_counts[key]

    def _register_splitting(
        self, scheme: Scheme | None, target: str, group_by_site: bool
    ) -> tuple[str, Splitting]:
        """Return a key and its splitting, shared by targets with the same samples and groups."""
        rows, groups = self.study.get_labelled_rows(target), self.study.groups[target]
        # Automatic grouping must not override a split that the user's own column defines.
        group_by_site &= not (scheme and scheme.is_user_defined and groups.auto_detected)
        is_target_specific = scheme and (scheme.reads_target or isinstance(scheme, OnDataset))
        rows_hash = derive_seed(0, rows.tobytes(), groups.soils.tobytes(), groups.sites.tobytes())
        key = repr((scheme, group_by_site, rows_hash, target if is_target_specific else None))
        if key not in self._splittings:
            splits = self._split_rows(scheme and scheme.get_size_proxy(), target, group_by_site)
            min_size = len(rows) - (0 if isinstance(scheme, OnDataset) else max(map(len, splits)))
            self._splittings[key] = Splitting(scheme, target, group_by_site, len(splits), min_size)
        return key, self._splittings[key]

    def _split_rows(self, scheme: Scheme | None, target: str, group_by_site: bool) -> list[Ints]:
        """Return the validation rows of each split."""
        study, test_rows = self.study, np.empty(0, np.int64)
        if scheme is None:
            return [test_rows]
        if isinstance(scheme, OnDataset):
            test_rows = study.get_test_rows(target, scheme.dataset)
        rows = np.concatenate([study.get_labelled_rows(target), test_rows])
        split_data = study.build_split_data(target, group_by_site, len(test_rows))
        return [rows[indices] for indices in scheme.split_rows(split_data)]

    def _build_train_set(self, splitting: Splitting, split: int, test_rows: Ints) -> CalibrationSet:
        seed = derive_seed(self.study.seed, split if splitting.scheme else "all")
        return self.study.build_train_set(
            test_rows, splitting.target, splitting.group_by_site, seed
        )

    def _select_bands(self, trial: Trial, split: int, outputs: TaskOutputs) -> Selection:
        validation_rows = outputs.get_validation_rows(trial.splitting)[split]
        train_set = self._build_train_set(trial.splitting, split, validation_rows)
        return select_bands(trial.recipes[0], train_set, trial.targets[0])

    def _fit_split(self, trial: Trial, split: int, outputs: TaskOutputs) -> dict[str, SplitResult]:
        validation_rows = outputs.get_validation_rows(trial.splitting)[split]
        train_set = self._build_train_set(trial.splitting, split, validation_rows)
        selections = [
            {name: outputs.get_selection(by_target[name], split) for name in by_target}
            for by_target in trial.selections
        ]
        fits = fit_targets(trial.recipes, train_set, trial.targets, self.targets, selections)
        results = {}
        for target, fitted in fits.items():
            grids = [pipeline.chain.grid.positions for pipeline in fitted.blend.pipelines]
            selected = compress(grids, (member.selection for member in fitted.members))
            predicted = spread = np.empty(0)
            final_fields = {}
            if len(validation_rows):
                values = train_set.samples.spectra.values[validation_rows]
                predicted, spread = fitted.predict(values)
            else:
                final_fields = {
                    "tuned": fitted.tuned,
                    "bands": len(np.unique(np.concatenate(grids))),
                    "resamples": trial.resampling
                    and resample_fixed(trial.resampling, train_set, target, fitted),
                    "fitted": fitted if self.keeps_models else None,
                }
            results[target] = SplitResult(
                rows=validation_rows,
                predicted=predicted,
                spread=spread,
                selected=np.unique(np.concatenate([np.empty(0), *selected])),
                **final_fields,
            )
        return results
