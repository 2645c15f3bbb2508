"""Resampling with the final model's bands and parameters held fixed (Kawamura et al. 2019)."""

import numpy as np

from soilcal.core.errors import InputError
from soilcal.core.metrics import Resamples, summarize_resamples
from soilcal.core.numerics.arrays import Floats
from soilcal.fitting.fit import FittedTarget
from soilcal.fitting.samples import CalibrationSet
from soilcal.methods.method import Findings
from soilcal.methods.regression.regressor import Regressor, Training
from soilcal.methods.transforms import AnyTransform
from soilcal.methods.validation.bootstrap import MAX_REFITS, Bootstrap
from soilcal.recipes.recipe import Recipe

VALUE_CHUNK_SIZE = 2**20


def check_resampling(scheme: Bootstrap, recipes: list[Recipe]) -> None:
    if len(recipes) > 1:
        raise InputError("bad_validation", "A fixed bootstrap needs a recipe with one regressor.")
    if scheme.repeats > MAX_REFITS and recipes[0].regress.method not in ("plsr", "pcr"):
        detail = f"More than {MAX_REFITS} repeats need plsr or pcr as the regressor."
        raise InputError("too_many_splits", detail)


def resample_fixed(
    scheme: Bootstrap, train_set: CalibrationSet, target: str, fitted: FittedTarget
) -> Resamples:
    """Bootstrap the fitted model with its selected bands and tuned parameters held fixed."""
    [member], [pipeline] = fitted.members, fitted.blend.pipelines
    training, transform = train_set.build_target_training(member.recipe, target)
    bands = np.searchsorted(training.positions, pipeline.chain.grid.positions)
    regressor, rmse_change_percent = member.recipe.regress, None
    tuned = _apply_tuned_parameters(regressor, member.regression)
    r2, rmse = score_resamples(scheme, tuned, training.select_bands(bands), transform)
    if member.selection:
        tuned = _apply_tuned_parameters(regressor, regressor.fit(training).findings)
        _, all_bands_rmse = score_resamples(scheme, tuned, training, transform)
        rmse_change_percent = 100 * (rmse.mean() / all_bands_rmse.mean() - 1)
    return summarize_resamples(r2, rmse, rmse_change_percent)


def _apply_tuned_parameters(regressor: Regressor, findings: Findings) -> Regressor:
    fields = type(regressor).model_fields
    parameters = {name: value for name, value in findings.chosen.items() if name in fields}
    return regressor.model_copy(update=parameters)


def score_resamples(
    scheme: Bootstrap, regressor: Regressor, training: Training, transform: AnyTransform | None
) -> tuple[Floats, Floats]:
    """Return R² and RMSE on each split's held-out rows. Equal seeds give equal splits."""
    rng = np.random.default_rng(training.seed)
    y = transform.inverse(training.y) if transform else training.y
    chunk_size, mse, variance = max(1, VALUE_CHUNK_SIZE // len(y)), [], []
    for start in range(0, scheme.repeats, chunk_size):
        count = min(chunk_size, scheme.repeats - start)
        training_masks = scheme.draw_training_masks(training.groups, count, rng)
        predicted = regressor.predict_splits(training, training_masks)
        if transform:
            predicted = transform.inverse(predicted, transform.compute_ceiling(training.y))
        mse.append(np.mean((predicted - y) ** 2, axis=1, where=~training_masks))
        variance.append(np.var(np.broadcast_to(y, predicted.shape), axis=1, where=~training_masks))
    with np.errstate(all="ignore"):
        return 1 - np.concatenate(mse) / np.concatenate(variance), np.sqrt(np.concatenate(mse))
