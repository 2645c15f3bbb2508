"""The adaptation plan: validate the request, fit each fold and all scans, assemble the result."""

from dataclasses import replace

import numpy as np

from soilcal.adaptation.base import AdaptedModel, Adapter
from soilcal.adaptation.new_scans import (
    NewScans,
    compute_shared_grid,
    find_grid_error,
    prepare_scans,
)
from soilcal.adaptation.pairs import find_rows
from soilcal.adaptation.parent import Parent
from soilcal.adaptation.spec import AdaptationSpec
from soilcal.adaptation.targets import MIN_SAMPLES, get_laboratory_values, plan_target
from soilcal.adaptation.validation import FoldResult, run_fold, validate_target
from soilcal.adaptation.weighted_refit import WeightedRefit
from soilcal.core.dataset import Dataset
from soilcal.core.errors import InputError
from soilcal.core.serialization import dumps, loads
from soilcal.core.units import find_property
from soilcal.fitting.assembly import assemble_calibration
from soilcal.methods.validation.kfold import KFold
from soilcal.model.calibration import MAX_LISTED_ITEMS, Calibration, compute_check_predictions
from soilcal.model.lineage import Adaptation
from soilcal.plans.base import OutputReader, Plan

DROPPED_TARGETS_NOTE = "This version does not predict these targets of its parent: {}."
PARENT_DATASET_HINT = (
    "the parent's own dataset, which is not available. For an imported parent, give that dataset "
    "as `pairs`. For an adapted parent, adapt the version that it came from instead."
)
PAIRS_HINT = "`pairs`: scans of the same samples in the parent's condition."


def adapt_calibration(
    parent: Parent,
    dataset: Dataset,
    pairs: Dataset | None = None,
    spec: AdaptationSpec | None = None,
) -> Calibration:
    """Adapt `parent` to the condition of the scans in `dataset`, in this process.

    Args:
        parent: The calibration to adapt.
        dataset: Scans in the new condition, with or without laboratory values.
        pairs: Scans of some of the same sample ids in the parent's condition.
        spec: The method, targets, grouping and seed.

    Raises:
        InputError: If the scans, pairs or values do not support the adaptation.
    """
    plan = AdaptationPlan(parent, dataset, pairs, spec or AdaptationSpec())
    return loads(plan.run_locally(), Calibration)


class AdaptationPlan(Plan):
    """An adaptation divided into tasks. The constructor validates the inputs (`InputError`)."""

    def __init__(
        self, parent: Parent, dataset: Dataset, pairs: Dataset | None, spec: AdaptationSpec
    ) -> None:
        self.parent = parent = _resolve_parent_dataset(parent, pairs)
        self.spec, grid_error = spec, find_grid_error(parent, dataset.spectra)
        if grid_error and pairs is parent.dataset and _is_refit_dataset_only(pairs, dataset):
            pairs = None
        _validate_method(parent, pairs, spec, grid_error)
        auto_refits = bool(pairs and parent.dataset) and not isinstance(spec.method, Adapter)
        self.refits = auto_refits or bool(grid_error) or isinstance(spec.method, WeightedRefit)
        grid = parent.calibration.mean.grid
        if self.refits:
            grid = compute_shared_grid(parent, dataset.spectra)
        self.scans = scans = prepare_scans(parent, dataset, pairs, grid)
        self.targets = {
            target: plan_target(parent, scans, target, spec, is_compatible=not grid_error)
            for target in _select_targets(parent, scans, spec)
        }
        # One task per (target, fold). Fold None is the final fit on all scans.
        self.fit_tasks = [
            (target, fold)
            for target, plan in self.targets.items()
            for fold in (None, *range(len(plan.folds)))
        ]

    @property
    def stages(self) -> dict[str, int]:
        return {"fit": len(self.fit_tasks), "join": 1}

    def run_task(self, stage: str, task_index: int, read_output: OutputReader) -> bytes:
        if stage == "join":
            return dumps(self._join_results(read_output))
        target, fold = self.fit_tasks[task_index]
        plan = self.targets[target]
        return dumps(plan.fit() if fold is None else run_fold(plan, fold))

    def _join_results(self, read_output: OutputReader) -> Calibration:
        parent, scans = self.parent.calibration, self.scans
        validated, outcomes = {}, {}
        outputs = (read_output("fit", index) for index in range(len(self.fit_tasks)))
        for target, plan in self.targets.items():
            model = loads(next(outputs), AdaptedModel)
            folds = [loads(next(outputs), FoldResult) for _ in plan.folds]
            validated[target], outcomes[target] = validate_target(plan, model, folds)
            if dropped := ", ".join(name for name in parent.predictors if name not in self.targets):
                validated[target].description.notes.append(DROPPED_TARGETS_NOTE.format(dropped))
        previous = parent.description.adaptation
        child = assemble_calibration(
            scans.dataset.spectra,
            scans.bounds,
            validated,
            recipe=parent.description.recipe,
            validation=KFold(folds=len(folds)).model_dump(mode="json"),
            group_by=self.spec.group_by or None,
            seed=self.spec.seed,
            instrument=scans.dataset.instrument,
            lineage=scans.dataset.lineage,
            adaptation=Adaptation(
                parent=self.parent.name,
                earlier=[*previous.earlier, previous.parent] if previous else [],
                scans=len(scans.paired),
                pairs=scans.paired.sum(),
                targets=outcomes,
            ),
        )
        child.description.inherit_tests(parent.description)
        return self._attach_corrections(child, model).fit_repeatability(scans.dataset.repeat_scans)

    def _attach_corrections(self, child: Calibration, model: AdaptedModel) -> Calibration:
        """Return `child` with the corrections of `model`, which are the same for every target."""
        parent, diagnostics = self.parent.calibration, child.diagnostics
        for target in diagnostics.targets.values():
            for member in target.members:
                member.equation = None  # The linear equation would omit the spectral correction.
        update = {
            "corrections": model.corrections,
            "answers": compute_check_predictions(child.predictors, child.mean, model.corrections),
            "sums": [total for total in parent.sums if set(total.targets) <= set(self.targets)],
            "working_spacing": (child if self.refits else parent).working_spacing,
            "diagnostics_json": diagnostics.model_dump_json(),
        }
        return child.model_copy(update=update)


def _resolve_parent_dataset(parent: Parent, pairs: Dataset | None) -> Parent:
    """Return `parent` with the dataset that it can be refitted on, or with no dataset."""
    if parent.dataset and not parent.calibration.description.adaptation:
        if not parent.was_trained_on(parent.dataset):
            raise InputError("not_parents_dataset", "`library` is not the parent's training data.")
        return parent
    return replace(parent, dataset=pairs if pairs and parent.was_trained_on(pairs) else None)


def _is_refit_dataset_only(pairs: Dataset | None, dataset: Dataset) -> bool:
    """Return whether `pairs` shares no id with `dataset` and only supplies data for a refit."""
    return bool(pairs and dataset.properties and find_rows(dataset.ids, pairs).max() < 0)


def _validate_method(
    parent: Parent, pairs: Dataset | None, spec: AdaptationSpec, grid_error: InputError | None
) -> None:
    if isinstance(spec.method, Adapter) and spec.method.needs_pairs and not pairs:
        raise InputError("pairs_required", f"{spec.method.method} needs {PAIRS_HINT}")
    if grid_error and not parent.dataset:
        detail = f"{grid_error.detail} A different axis needs {PARENT_DATASET_HINT}"
        raise InputError(grid_error.code, detail)
    if isinstance(spec.method, WeightedRefit) and not parent.dataset:
        raise InputError("parent_dataset_missing", f"weighted_refit needs {PARENT_DATASET_HINT}")


def _select_targets(parent: Parent, scans: NewScans, spec: AdaptationSpec) -> list[str]:
    available = list(parent.calibration.predictors)
    requested = [find_property(name, available) or name for name in spec.targets or available]
    if unknown := [name for name in requested if name not in available]:
        detail = f"The parent does not predict {unknown[0]!r}. It predicts {', '.join(available)}."
        raise InputError("unknown_target", detail)
    if scans.paired.any():
        return requested
    values = {name: get_laboratory_values(parent, scans, name) for name in requested}
    counts = {name: np.isfinite(column).sum() for name, column in values.items()}
    usable = [name for name, count in counts.items() if count >= MIN_SAMPLES]
    if not usable or (spec.targets and len(usable) < len(counts)):
        summary = ", ".join(f"{counts[name]} of {name!r}" for name in counts if name not in usable)
        unused = [name for name in scans.dataset.properties if not find_property(name, available)]
        hint = f" The parent does not predict {', '.join(unused[:MAX_LISTED_ITEMS])}."
        raise InputError(
            "too_few_samples",
            f"An adaptation needs at least {MIN_SAMPLES} laboratory values, and the usable scans "
            f"have {summary}.{hint if unused else ''} Add values, or give {PAIRS_HINT}",
        )
    return usable
