"""The calibration plan: validate a recipe, fit it on all samples, and assemble the result."""

from functools import partial
from typing import NamedTuple

import numpy as np

from soilcal.core.dataset import Dataset
from soilcal.core.replicates import Replicates
from soilcal.core.serialization import dumps
from soilcal.fitting.assembly import assemble_calibration
from soilcal.fitting.external_validation import record_test_results
from soilcal.fitting.fit import FittedTarget, fit_targets, select_bands
from soilcal.fitting.held_out import HeldOutPredictions
from soilcal.fitting.uncertainty import UncertaintyModel
from soilcal.fitting.validated_target import ValidatedTarget
from soilcal.methods.validation.bootstrap import Bootstrap
from soilcal.methods.validation.kfold import KFold
from soilcal.model.description import Failure
from soilcal.plans.study import Study
from soilcal.plans.task_outputs import TaskOutputs
from soilcal.plans.trial_plan import TrialPlan
from soilcal.plans.trials import Trial
from soilcal.recipes.recipe import Recipe, resolve_scheme
from soilcal.recipes.specs import CalibrationSpec, serialize_recipe


class TargetTrials(NamedTuple):
    """One target's trials: the final fit, and the requested, random and known-site validations."""

    final: Trial
    reported: Trial
    random: Trial
    known_sites: Trial | None


class CalibrationPlan(TrialPlan):
    """A calibration divided into tasks. The constructor validates the inputs (`InputError`)."""

    keeps_models = True

    def __init__(
        self, spec: CalibrationSpec, dataset: Dataset, test_datasets: dict[str, Dataset]
    ) -> None:
        super().__init__(Study(spec, dataset, test_datasets))
        self.spec = spec
        recipes = {name: self.study.resolve_recipes(spec.recipe, name) for name in self.targets}
        self.scheme = resolve_scheme(spec.schemes[0], recipes[self.targets[0]])
        self.trials = {name: self._add_target_trials(name, recipes[name]) for name in recipes}

    def _add_target_trials(self, target: str, recipes: list[Recipe]) -> TargetTrials:
        scheme, folds = self.scheme, resolve_scheme(KFold(), recipes)
        fixed_bootstrap = scheme if isinstance(scheme, Bootstrap) and scheme.fixed else None
        random_scheme = scheme if scheme.is_random_partition else folds
        has_sites = self.study.groups[target].has_sites
        add_trial = partial(self.add_trial, recipes, target)
        return TargetTrials(
            final=add_trial(None, fixed_bootstrap),
            reported=add_trial(random_scheme if fixed_bootstrap else scheme),
            random=add_trial(random_scheme),
            known_sites=add_trial(folds, group_by_site=False) if has_sites else None,
        )

    def fit_final_models(self) -> dict[str, FittedTarget]:
        """Fit every target on all samples, without validation."""
        fitted: dict[str, FittedTarget] = {}
        for trial in dict.fromkeys(trials.final for trials in self.trials.values()):
            train_set = self._build_train_set(trial.splitting, 0, np.empty(0, np.int64))
            selections = [
                {target: select_bands(recipe, train_set, target) for target in by_target}
                for recipe, by_target in zip(trial.recipes, trial.selections, strict=True)
            ]
            fitted |= fit_targets(trial.recipes, train_set, trial.targets, self.targets, selections)
        return {target: fitted[target] for target in self.targets}

    def handle_failure(self, error: Exception) -> Failure:
        raise error

    def join_results(self, outputs: TaskOutputs) -> bytes:
        study, spec = self.study, self.spec
        calibration = assemble_calibration(
            study.dataset.spectra,
            study.bounds,
            {target: self._build_validated_target(target, outputs) for target in self.targets},
            recipe=serialize_recipe(spec.recipe),
            validation=self.scheme.model_dump(mode="json"),
            group_by=next(filter(None, (groups.column for groups in study.groups.values())), None),
            seed=spec.seed,
            instrument=study.dataset.instrument,
            lineage=study.dataset.lineage,
        )
        calibration = calibration.fit_repeatability(self._find_repeat_scans())
        for test in study.test_datasets.values():
            record_test_results(calibration, study.dataset, test)
        return dumps(calibration)

    def _find_repeat_scans(self) -> Replicates | None:
        """Return the scans that the dataset averaged, or else rows of one soil and value."""
        dataset = self.study.dataset
        if dataset.repeat_scans:
            return dataset.repeat_scans
        target = max(self.targets, key=lambda name: len(self.study.get_labelled_rows(name)))
        soils = self.study.groups[target].soils[: len(dataset.ids)]
        # NaN is unequal to itself, so a row without a value forms its own group.
        keys = np.column_stack([soils, dataset.get_target(target).values])
        groups = np.unique(keys, axis=0, return_inverse=True)[1]
        return Replicates.from_groups(dataset.spectra, groups)

    def _build_validated_target(self, target: str, outputs: TaskOutputs) -> ValidatedTarget:
        study, trials, groups = self.study, self.trials[target], self.study.groups[target]
        fitted = outputs.get_split_results(trials.final, target)[0].fitted
        assert fitted
        held_out, validation = self.score_validation(trials.reported, target, outputs)
        random_held_out, random_validation = self.score_validation(trials.random, target, outputs)
        has_separate_validation = trials.reported is not trials.random
        site_trial = trials.known_sites
        site_scores = self.score_validation(site_trial, target, outputs)[1] if site_trial else None
        random_results = outputs.get_split_results(trials.random, target)
        uncertainty = UncertaintyModel(
            ensemble=fitted.blend,
            spectra=study.samples.spectra,
            column=study.dataset.get_target(target),
            groups=groups.sites,
            rows=np.setdiff1d(study.get_labelled_rows(target), fitted.left_out),
            held_out=random_held_out,
            seed=study.seed,
            name=target,
        )
        return ValidatedTarget(
            ids=study.ids,
            fitted=fitted,
            uncertainty=uncertainty,
            validation=validation,
            held_out=held_out if has_separate_validation else None,
            random_validation=random_validation if has_separate_validation else None,
            known_site_validation=site_scores,
            tuning=self.score_tuning(trials.final, target, outputs),
            grouped_by=groups.column,
            selected_positions=[result.selected for result in random_results],
            notes=[*groups.notes, *self._make_shared_id_notes(held_out)],
        )

    def _make_shared_id_notes(self, held_out: HeldOutPredictions) -> list[str]:
        ids, training_ids = self.study.ids, self.study.dataset.ids
        test_ids = {ids[row] for row in held_out.rows if row >= len(training_ids)}
        if count := len(test_ids & set(training_ids)):
            return [
                f"{count} test samples have ids that the calibration has too. If they are the "
                "same soils, the validation scores are optimistic."
            ]
        return []
