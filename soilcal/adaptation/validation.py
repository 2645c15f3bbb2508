"""Scores, intervals and domain of an adapted target, from cross-validation on the new scans."""

import math
from collections.abc import Sequence

import numpy as np

from soilcal.adaptation.base import AdaptedModel
from soilcal.adaptation.interval_scale import (
    HALF_WIDTH_PER_RMSE,
    compute_half_width,
    compute_tolerance_factor,
    compute_typical_widths,
)
from soilcal.adaptation.targets import TargetAdaptation
from soilcal.core.dataset import Column
from soilcal.core.metrics import compute_metrics, rate_rpd
from soilcal.core.numerics.arrays import Floats, find_finite_rows
from soilcal.core.property_names import is_signed
from soilcal.core.serialization import SerializableRecord
from soilcal.fitting.fit import FittedTarget
from soilcal.fitting.held_out import HeldOutPredictions, compute_scores
from soilcal.fitting.uncertainty import UncertaintyModel
from soilcal.fitting.validated_target import ValidatedTarget
from soilcal.model.adjusted_ensemble import get_described_ensemble
from soilcal.model.calibration import apply_corrections
from soilcal.model.description import ListedSample, Scores
from soilcal.model.lineage import AdaptedTarget
from soilcal.model.predictor import Predictor

SCHEME_LABEL = "left-out scans in the new condition"
PARENT_REFERENCE_NOTE = (
    "Too few of the new scans have laboratory values. Their held-out predictions were compared "
    "with the parent's for the same soils, and the parent's own error was added."
)
PARENT_ERROR_NOTE = (
    "A few pairs cannot show that a model is better than its parent. These scores therefore "
    "include the parent's own error, and are worse than those of the held-out scans alone."
)
DIFFICULT_PAIRS_NOTE = (
    "The pairs are harder to predict than the parent's soils on average. These scores are for "
    "the parent's soils, so they are better than those of the held-out scans alone."
)
LOCAL_SCOPE_NOTE = "The scores and intervals apply to soils like the {} with local values."


class FoldResult(SerializableRecord, record="AdaptedFold"):
    """The predictions and corrected spectra of one fold's validation scans."""

    predicted: Floats
    spread: Floats
    corrected: Floats  # (scans, bands)


def run_fold(plan: TargetAdaptation, fold: int) -> FoldResult:
    """Fit without the validation rows of `fold`, and predict them."""
    rows = plan.folds[fold]
    model, values = plan.fit(rows), plan.data.scans.dataset.spectra.values[rows]
    predicted, spread = model.predict(plan.data, rows)
    corrected = apply_corrections(values, model.corrections)
    return FoldResult(predicted=predicted, spread=spread, corrected=corrected)


def validate_target(
    plan: TargetAdaptation, model: AdaptedModel, folds: Sequence[FoldResult]
) -> tuple[ValidatedTarget, AdaptedTarget]:
    """Build the predictor and description of `model`, and its before and after scores."""
    data = plan.data
    parent, scans, target = data.parent, data.scans, data.target
    parent_predictor = parent.calibration.predictors[target]
    values = apply_corrections(scans.dataset.spectra.values, model.corrections).copy()
    values[np.concatenate(plan.folds)] = np.vstack([fold.corrected for fold in folds])
    splits = [(plan.folds[index], fold.predicted, fold.spread) for index, fold in enumerate(folds)]
    signed = is_signed(target, parent_predictor.unit)
    held_out = HeldOutPredictions.from_splits(data.values, splits, signed)
    scores = compute_scores(SCHEME_LABEL, held_out.observed, held_out.predicted)
    scores.validation_groups = len(np.unique(data.groups[held_out.rows]))
    validation, notes = scores, [LOCAL_SCOPE_NOTE.format(len(held_out.rows))]
    if plan.is_transfer:
        population_rmse = _estimate_population_rmse(plan, held_out, scores.rmse)
        validation = _add_parent_error(plan, scores, population_rmse)
        notes = [PARENT_ERROR_NOTE] if validation.rmse > scores.rmse else []
        notes += [DIFFICULT_PAIRS_NOTE] if validation.rmse < scores.rmse else []
    validated = ValidatedTarget(
        ids=scans.dataset.ids,
        fitted=FittedTarget(
            blend=get_described_ensemble(model.blend),
            members=model.members,
            tuned=np.empty(0),
            left_out=np.empty(0, np.int64),
            reasons=[],
        ),
        uncertainty=_build_uncertainty_model(plan, model, values, held_out),
        validation=validation,
        notes=notes if plan.has_laboratory_values else [PARENT_REFERENCE_NOTE],
    )

    predictor = validated.predictor
    factor = _compute_interval_factor(plan, predictor, values, held_out)
    update = {"possible": parent_predictor.possible, "upper_limit": parent_predictor.upper_limit}
    if plan.keeps_domain and not plan.refits:
        update["drift"] = parent_predictor.drift
    intervals = predictor.intervals.scale_widths(factor)
    predictor = predictor.model_copy(update=update | {"intervals": intervals})
    validated.predictor = predictor.expand_domain(values) if plan.keeps_domain else predictor
    description = validated.description
    description.samples = len(held_out.rows)
    exclusions = scans.exclusion_reasons.items()
    description.left_out = [ListedSample(id=key, reason=reason) for key, reason in exclusions]
    for coverage in description.intervals:
        coverage.mean_width *= factor
    if not plan.has_laboratory_values:
        description.intervals, description.suspect_values = [], []

    predicted = parent.predict(target, scans.aligned_spectra.select_rows(held_out.rows))
    predicted = predicted + data.leakage_offsets[held_out.rows]
    return validated, AdaptedTarget(
        methods=[step.adapter.method for step in plan.steps],
        reference="laboratory" if plan.has_laboratory_values else "parent",
        before=compute_metrics(held_out.observed, predicted)
        if np.isfinite(predicted).all()
        else None,
        after=compute_metrics(held_out.observed, held_out.predicted),
        parent_rmse=parent.get_interval_scores(target).rmse,
        parent_weight=model.parent_weight,
    )


def _build_uncertainty_model(
    plan: TargetAdaptation, model: AdaptedModel, values: Floats, held_out: HeldOutPredictions
) -> UncertaintyModel:
    """Build the uncertainty model from `values`, the scans with out-of-fold corrections applied."""
    data = plan.data
    parent, target, spectra = data.parent, data.target, data.scans.dataset.spectra
    parent_predictor, groups, first_row = parent.calibration.predictors[target], data.groups, 0
    if plan.keeps_domain and plan.refits:
        y, parent_groups = parent.get_training_values(target)
        has_value, first_row = np.isfinite(y), len(values)
        values = np.vstack([values, parent.get_training_spectra(spectra.grid).values[has_value]])
        groups = np.concatenate([groups, first_row + parent_groups.sites[has_value]])
    description = parent.calibration.description.targets[target]
    # The calibrated range covers both the parent's values and the new values.
    range_values = np.append(data.values, description.range)
    column = Column(
        values=range_values,
        below_limit=np.zeros(len(range_values), dtype=bool),
        unit=description.unit,
        method=description.method,
    )
    is_usable = find_finite_rows(values[first_row:, model.blend.get_required_bands()])
    uncertainty = UncertaintyModel(
        ensemble=model.blend,
        spectra=spectra.model_copy(update={"values": values}),
        column=column,
        groups=groups,
        rows=first_row + np.flatnonzero(is_usable),
        held_out=held_out,
        seed=data.seed,
        name=target,
    )
    if plan.keeps_domain and not plan.refits:
        uncertainty.domain = parent_predictor.domain
    return uncertainty


def _combine_errors(plan: TargetAdaptation, pair_error: float, parent_error: float) -> float:
    """Combine the error measured on pairs with the part of `parent_error` that they cannot measure.

    A few pairs measure the effect of the new condition, but not the error at a new site. The
    result is never below `parent_error`.
    """
    parent, target = plan.data.parent, plan.data.target
    known_site_scores = parent.calibration.description.targets[target].known_site_validation
    unmeasured_fraction = 0.0  # of the parent's squared error
    if not plan.has_laboratory_values:
        unmeasured_fraction = 1
    elif known_site_scores and plan.refits and parent_error:
        ratio = known_site_scores.rmse / parent.get_interval_scores(target).rmse
        unmeasured_fraction = max(1 - ratio**2, 0)
    return max(math.sqrt(pair_error**2 + unmeasured_fraction * parent_error**2), parent_error)


def _compute_interval_factor(
    plan: TargetAdaptation, predictor: Predictor, values: Floats, held_out: HeldOutPredictions
) -> float:
    """Return the scale factor for `predictor`'s intervals, which were fitted to `held_out` alone.

    For pairs, the half-width has two lower bounds. The parent's half-width on the same soils
    applies when the pairs are extreme. The half-width implied by the parent's RMSE applies when
    they are cluster centres or training samples, on which the parent's intervals are narrow.
    """
    data, tolerance_factor = plan.data, compute_tolerance_factor(predictor.intervals)
    if not plan.is_transfer:
        return tolerance_factor
    parent, is_paired = data.parent.calibration, data.scans.paired[held_out.rows]
    paired_rows, parent_predictor = held_out.rows[is_paired], parent.predictors[data.target]
    old_values = parent.prepare_inputs(data.scans.parent_spectra.select_rows(paired_rows))
    with np.errstate(all="ignore"):
        predicted, spread = parent_predictor.blend.predict(old_values, {})
        parent_width = compute_half_width(parent_predictor, old_values, predicted, spread)
        predicted, spread = held_out.predicted[is_paired], held_out.spread[is_paired]
        child_width = compute_half_width(predictor, values[paired_rows], predicted, spread)
    if not child_width:
        return tolerance_factor
    parent_rmse = data.parent.get_interval_scores(data.target).rmse
    parent_width = max(parent_width, HALF_WIDTH_PER_RMSE * parent_rmse)
    return _combine_errors(plan, tolerance_factor * child_width, parent_width) / child_width


def _estimate_population_rmse(
    plan: TargetAdaptation, held_out: HeldOutPredictions, pair_rmse: float
) -> float:
    """Return the RMSE of `held_out`, reduced if the pairs are harder than the parent's soils.

    This is a ratio estimator. Each error is divided by the parent's interval width for that soil,
    and multiplied by the root mean square width over the parent's held-out samples. It returns
    `pair_rmse` if the parent does not list those samples.
    """
    parent, target = plan.data.parent, plan.data.target
    predictor = parent.calibration.predictors[target]
    intervals, samples = predictor.intervals, parent.get_held_out_samples(target).values()
    old_scans = plan.data.scans.parent_spectra.select_rows(held_out.rows)
    points = predictor.domain.compute_distances(parent.calibration.prepare_inputs(old_scans)).scores
    is_comparable = plan.data.scans.paired[held_out.rows].all() and np.isfinite(points).all()
    if len(samples) != len(intervals.points) or not is_comparable:
        return pair_rmse
    pair_widths = compute_typical_widths(intervals, points, parent.predict(target, old_scans))
    predicted = np.array([sample.predicted for sample in samples])
    population_widths = compute_typical_widths(intervals, intervals.points, predicted)
    if not (pair_widths > 0).all():
        return pair_rmse
    scaled_errors = (held_out.predicted - held_out.observed) / pair_widths
    return min(math.sqrt(np.mean(scaled_errors**2) * np.mean(population_widths**2)), pair_rmse)


def _add_parent_error(
    plan: TargetAdaptation, pair_scores: Scores, population_rmse: float
) -> Scores:
    """Rescale `pair_scores` to the parent's population, no better than its worst validation."""
    parent, target = plan.data.parent, plan.data.target
    requested_scores = parent.calibration.description.targets[target].validation
    candidates = parent.get_interval_scores(target), requested_scores
    parent_scores = max(candidates, key=lambda scores: scores.rmse)
    rmse = _combine_errors(plan, population_rmse, parent_scores.rmse)
    ratio = rmse / parent_scores.rmse if parent_scores.rmse else 1
    rpd = parent_scores.rpd and parent_scores.rpd / ratio
    metrics = {
        "rmse": rmse,
        "sep": math.sqrt(rmse**2 - min(pair_scores.bias**2, rmse**2)),
        "r2": parent_scores.r2 and 1 - (1 - parent_scores.r2) * ratio**2,
        "relative_rmse": parent_scores.relative_rmse and parent_scores.relative_rmse * ratio,
        "rpiq": parent_scores.rpiq and parent_scores.rpiq / ratio,
        "rpd": rpd,
        "rpd_rating": rpd and rate_rpd(rpd),
        "rpd_category": None,
    }
    return pair_scores.model_copy(update=metrics)
