"""The training data, adaptation steps and validation folds of one target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from soilcal.adaptation.base import AdaptationData, AdaptedModel, Adapter
from soilcal.adaptation.direct_standardisation import DirectStandardisation
from soilcal.adaptation.local_gaussian_process import GaussianProcessAdapter
from soilcal.adaptation.new_scans import NewScans
from soilcal.adaptation.parent import Parent
from soilcal.adaptation.spec import AdaptationSpec
from soilcal.adaptation.weighted_refit import WeightedRefit
from soilcal.core.dataset import Column, Dataset
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.numerics.folds import assign_folds
from soilcal.core.units import find_property
from soilcal.methods.sampling.groups import MIN_SAMPLES, GroupBuilder
from soilcal.quality.leakage import find_held_out_errors
from soilcal.quality.version_test import check_lab_method

# With 5 folds and the final fit, a refit costs about half of the parent's 10-fold validation.
FOLD_COUNT, REFIT_FOLD_COUNT = 10, 5
IN_DOMAIN_PRIOR, OUT_OF_DOMAIN_PRIOR = 0.8, 0.05


class AdapterStep(NamedTuple):
    adapter: Adapter
    rows: Mask  # the scans that the adapter is trained on


@dataclass(frozen=True)
class TargetAdaptation:
    """The adaptation of one target: its data, its steps in order, and its validation folds."""

    data: AdaptationData
    steps: list[AdapterStep]
    has_laboratory_values: bool  # else validation is against the parent's predictions
    # True for the parent's soil population in another condition; false for different soils.
    is_transfer: bool
    folds: list[Ints]  # the validation rows of each fold

    @property
    def refits(self) -> bool:
        return isinstance(self.steps[0].adapter, WeightedRefit)

    @property
    def keeps_domain(self) -> bool:
        """Whether the corrected scans are expected to lie in the parent's domain."""
        last_adapter = self.steps[-1].adapter
        return self.is_transfer and isinstance(last_adapter, WeightedRefit | DirectStandardisation)

    def fit(self, validation_rows: Sequence[int] | Ints = ()) -> AdaptedModel:
        """Run all steps, excluding the groups of `validation_rows` from training."""
        data = replace(self.data, validation_rows=np.array(validation_rows, np.int64))
        model, steps = self._initial_state
        training_mask = ~np.isin(data.groups, data.groups[data.validation_rows])
        for adapter, rows in steps:
            model = adapter.adapt(model, data, rows & training_mask)
        return model

    @cached_property
    def _initial_state(self) -> tuple[AdaptedModel, list[AdapterStep]]:
        """The model after any fold-independent first step, and the remaining steps."""
        parent, target = self.data.parent, self.data.target
        model = AdaptedModel(
            corrections=parent.calibration.corrections,
            blend=parent.calibration.predictors[target].blend,
            members=parent.get_members(target),
            parent_weight=1,
        )
        (adapter, rows), *remaining_steps = self.steps
        if rows.any() or parent.find_training_rows(self.data.scans.dataset.ids).max() >= 0:
            return model, self.steps
        return adapter.adapt(model, self.data, rows), remaining_steps


def get_laboratory_values(parent: Parent, scans: NewScans, target: str) -> Floats:
    """Return each scan's laboratory value in the parent's unit, or else its paired scan's."""
    new_values = _get_values_in_parent_unit(parent, scans.dataset, target)
    old_values = _get_values_in_parent_unit(parent, scans.paired_dataset, target)
    return np.where(np.isnan(new_values) & scans.paired, old_values, new_values)


def plan_target(
    parent: Parent, scans: NewScans, target: str, spec: AdaptationSpec, is_compatible: bool
) -> TargetAdaptation:
    """Choose the steps and folds for a target that has pairs or enough laboratory values.

    `is_compatible` is whether the parent can predict from the new scans' grid.
    """
    measured, paired = get_laboratory_values(parent, scans, target), scans.paired
    has_value = np.isfinite(measured)
    predicted = parent.predict(target, scans.parent_spectra)
    values = np.where(has_value | ~paired, measured, predicted)
    has_laboratory_values = has_value.sum() >= MIN_SAMPLES
    validation_mask = has_value if has_laboratory_values else paired & np.isfinite(predicted)
    if not has_laboratory_values:
        values = np.where(paired, predicted, values)

    is_local = has_value & ~paired
    is_transfer = is_local.sum() < MIN_SAMPLES and paired.any()
    all_rows = np.ones(len(values), dtype=bool)
    if isinstance(spec.method, Adapter):
        steps = [AdapterStep(spec.method, all_rows)]
    else:
        adapter = WeightedRefit() if parent.dataset else DirectStandardisation()
        steps = [AdapterStep(adapter, all_rows if is_transfer else paired)] if paired.any() else []
        if not is_transfer:
            steps.append(AdapterStep(GaussianProcessAdapter(), is_local))
            validation_mask = is_local
    if not is_compatible and not isinstance(steps[0].adapter, WeightedRefit):
        steps.insert(0, AdapterStep(WeightedRefit(), ~all_rows))

    # Pairs are selected across the parent's sites, so grouping them by site tests nothing new.
    group_by = False if is_transfer else spec.group_by
    y = np.where(validation_mask, values, np.nan)
    groups = _compute_groups(scans.dataset, target, y, group_by)
    refits = isinstance(steps[0].adapter, WeightedRefit)
    rows = np.flatnonzero(validation_mask)
    folds = assign_folds(groups[rows], REFIT_FOLD_COUNT if refits else FOLD_COUNT, spec.seed)
    offsets = _compute_leakage_offsets(parent, scans, target, measured, predicted)
    is_in_domain = paired.any() or parent.is_in_domain(target, scans.aligned_spectra)
    data = AdaptationData(
        parent=parent,
        scans=scans,
        target=target,
        values=values,
        groups=groups,
        leakage_offsets=offsets * has_laboratory_values,
        parent_probability=IN_DOMAIN_PRIOR if is_in_domain else OUT_OF_DOMAIN_PRIOR,
        seed=spec.seed,
    )
    fold_rows = [rows[folds == fold] for fold in np.unique(folds)]
    return TargetAdaptation(data, steps, bool(has_laboratory_values), bool(is_transfer), fold_rows)


def _get_values_in_parent_unit(parent: Parent, dataset: Dataset, target: str) -> Floats:
    if (name := find_property(target, dataset.properties)) is None:
        return np.full(len(dataset.ids), np.nan)
    description, column = parent.calibration.description.targets[target], dataset.get_target(name)
    if np.isfinite(column.values).any():
        check_lab_method(target, description.method, column.method)
    if not description.unit:
        return column.values
    # The new version reports the parent's unit, so values without a unit must match its magnitude.
    samples = parent.get_held_out_samples(target).values()
    observed = np.array([sample.observed for sample in samples])
    if not parent.calibration.description.includes_samples:
        # The prediction for the mean spectrum has the magnitude of the calibration's values.
        index = list(parent.calibration.predictors).index(target)
        observed = np.full(description.samples, parent.calibration.answers[index])
    below_limit = np.zeros(len(observed), bool)
    parent_column = Column(values=observed, below_limit=below_limit, unit=description.unit)
    return column.match_unit(target, parent_column).values


def _compute_groups(
    dataset: Dataset, target: str, y: Floats, group_by: str | Literal[False] | None
) -> Ints:
    names = [name for name in dataset.numbers if not find_property(name, [target])]
    other_columns = {name: dataset.numbers[name] for name in names}
    column = Column(values=y, below_limit=np.zeros(len(y), dtype=bool), role="flag")
    validation_dataset = dataset.model_copy(update={"numbers": other_columns | {target: column}})
    return GroupBuilder(validation_dataset, group_by).build_groups(target).tuning_groups


def _compute_leakage_offsets(
    parent: Parent, scans: NewScans, target: str, measured: Floats, parent_predictions: Floats
) -> Floats:
    """Return held-out minus fitted prediction for the parent's training samples, and 0 for others.

    A training sample is one whose id and value both match a sample of the parent's validation.
    """
    sample_by_id = parent.get_held_out_samples(target)
    matches = [sample_by_id.get(sample_id) for sample_id in scans.dataset.ids]
    pairs = [(match.observed, match.predicted) if match else (np.nan,) * 2 for match in matches]
    observed, held_out = np.array(pairs).T
    if not parent.calibration.description.includes_samples:
        # Only the absolute errors are stored. Each is given the sign of the fitted residual.
        errors = find_held_out_errors(parent.calibration, target, scans.parent_spectra)
        observed = np.where(np.isnan(errors), np.nan, measured)
        held_out = measured + np.copysign(errors, parent_predictions - measured)
    is_training_sample = np.isclose(observed, measured) & np.isfinite(parent_predictions)
    # If the fitted errors are no smaller than the held-out errors, there is no leakage to correct.
    fitted_sse = np.sum((parent_predictions - observed)[is_training_sample] ** 2)
    is_optimistic = fitted_sse < np.sum((held_out - observed)[is_training_sample] ** 2)
    return np.where(is_training_sample & is_optimistic, held_out - parent_predictions, 0)
