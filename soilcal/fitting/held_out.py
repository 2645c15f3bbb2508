"""Held-out predictions from the validation splits, and their scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from soilcal.core.errors import InputError
from soilcal.core.metrics import compute_metrics, summarize_resamples
from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.methods.validation.bootstrap import Bootstrap
from soilcal.methods.validation.scheme import Scheme
from soilcal.model.description import Scores
from soilcal.recipes.recipe import Recipe


@dataclass(frozen=True)
class HeldOutPredictions:
    """Held-out predictions sorted by row. Under resampling a row can occur more than once."""

    rows: Ints
    folds: Ints
    observed: Floats
    predicted: Floats
    spread: Floats

    @classmethod
    def from_splits(
        cls, y: Floats, splits: Sequence[tuple[Ints, Floats, Floats]], signed: bool = False
    ) -> Self:
        """Collect the finite predictions of `splits`, each a tuple (rows, predictions, spreads).

        Raises:
            InputError: If no prediction is finite.
        """
        rows, predicted, spread = map(np.concatenate, zip(*splits, strict=True))
        folds = np.repeat(np.arange(len(splits)), [len(split[0]) for split in splits])
        order = np.argsort(rows, kind="stable")
        if not len(order := order[np.isfinite(predicted[order])]):
            raise InputError("no_usable_spectra", "No validation sample has a usable spectrum.")
        rows, predicted = rows[order], clip_negative_predictions(y, predicted[order], signed)
        return cls(rows, folds[order], y[rows], predicted, spread[order])


def compute_scores(
    label: str, observed: Floats, predicted: Floats, recipes: Sequence[Recipe] = ()
) -> Scores:
    """Compute the metrics, and also those on the transformed scale if a single recipe has one."""
    scores = Scores(scheme=label, **dict(compute_metrics(observed, predicted)))
    if len(recipes) == 1 and (transform := recipes[0].resolve_transform(observed)):
        with np.errstate(all="ignore"):
            transformed = transform.forward(np.array([observed, predicted]))
        if np.isfinite(transformed).all():
            scores.transformed = compute_metrics(*transformed)
    return scores


def compute_validation_scores(
    held_out: HeldOutPredictions,
    scheme: Scheme,
    label: str,
    recipes: Sequence[Recipe],
    groups: Ints,
    labelled_rows: Ints,
) -> Scores:
    """Score `held_out`, with group counts and resampling statistics. `groups` covers all rows."""
    scores = compute_scores(label, held_out.observed, held_out.predicted, recipes)
    scores.validation_groups = len(np.unique(groups[held_out.rows]))
    if not held_out.folds.any():
        labelled_groups = groups[labelled_rows]
        training_groups = labelled_groups[~np.isin(labelled_groups, groups[held_out.rows])]
        scores.calibration_samples = len(training_groups)
        scores.calibration_groups = len(np.unique(training_groups))
    if isinstance(scheme, Bootstrap) and not scheme.fixed:
        splits = [held_out.folds == fold for fold in np.unique(held_out.folds)]
        y, predicted = held_out.observed, held_out.predicted
        metrics = (compute_metrics(y[rows], predicted[rows]) for rows in splits)
        r2, rmse = np.array([[split.r2, split.rmse] for split in metrics], dtype=float).T
        scores.resamples = summarize_resamples(r2, rmse)
        scores.samples = len(np.unique(held_out.rows))
    return scores


def compute_tuning_scores(
    y: Floats, tuning_predictions: Floats, recipes: Sequence[Recipe], signed: bool = False
) -> Scores | None:
    if not (rows := np.isfinite(tuning_predictions + y)).any():
        return None
    label = "the inner splits that the model was tuned on"
    predicted = clip_negative_predictions(y, tuning_predictions[rows], signed)
    return compute_scores(label, y[rows], predicted, recipes)


def clip_negative_predictions(y: Floats, predicted: Floats, signed: bool = False) -> Floats:
    """Clip predictions at 0, as serving does, unless `signed` or `y` has negative values."""
    return predicted.clip(min=0) if np.nanmin(y) >= 0 and not signed else predicted
