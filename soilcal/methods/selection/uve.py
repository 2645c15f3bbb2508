"""Uninformative variable elimination (Centner and others 1996)."""

from typing import Literal

import numpy as np
from pydantic import Field

from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.methods.method import Curve, Findings
from soilcal.methods.regression.components import estimate_pls_score_seconds
from soilcal.methods.regression.pls.solver import PlsModels
from soilcal.methods.regression.regressor import MAX_FOLDS, Folds, Training
from soilcal.methods.selection.pls_selector import PlsSelector
from soilcal.methods.selection.selector import Selection, build_band_curve, create_rng

MODEL_CHUNK_SIZE = 50


class Uve(PlsSelector):
    """Uninformative variable elimination. Adds as many bands of noise as there are real ones, and
    keeps the real bands whose PLSR coefficients are more stable than those of the noise."""

    method: Literal["uve"] = "uve"
    resamples: Folds = 50
    """The number of jackknife models, each fitted without one fold, or `loo` for leave-one-out."""
    noise_quantile: float = Field(1.0, ge=0.5, le=1)
    """The quantile of the noise's stability that a band must exceed; 1 is the maximum."""

    def select(self, training: Training) -> Selection:
        x, band_count = training.x, len(training.positions)
        # Rows of one group share their noise, as they share their spectrum.
        groups, group_indices = np.unique(training.groups, return_inverse=True)
        noise = create_rng(training).random((len(groups), band_count))[group_indices]
        folds = training.assign_folds(self.resamples)
        components, coefficients = self.fit_jackknife(training, noise, folds)
        deviations = coefficients.std(axis=0, ddof=1)
        stability = coefficients.mean(axis=0) / np.where(deviations > 0, deviations, np.inf)
        band_stability = stability[:band_count] * (np.ptp(x, axis=0) > 0)
        noise_stability = stability[band_count:]
        threshold = float(np.quantile(np.abs(noise_stability), self.noise_quantile))
        curves = [
            build_band_curve(
                training, "Stability of the bands", "Mean / SD", band_stability, threshold
            ),
            Curve(
                title="Stability of the noise",
                x_label="Noise band",
                y_label="Mean / SD",
                x=list(range(1, band_count + 1)),
                y=noise_stability.tolist(),
                threshold=threshold,
            ),
        ]
        findings = Findings(chosen={"components": components}, curves=curves)
        scores = np.abs(band_stability)
        return Selection.from_mask(scores > threshold, scores, findings)

    def fit_jackknife(
        self, training: Training, noise: Floats, resample_folds: Ints
    ) -> tuple[int, Floats]:
        """Return the component count and each fold's band and noise coefficients."""
        scorer, bands = self.build_scorer(training), np.arange(len(training.positions))
        components = self.resolve_component_count(scorer, bands)
        training_masks = resample_folds != np.arange(resample_folds.max() + 1)[:, None]
        results = []
        for block in np.array_split(training_masks, -(-len(training_masks) // MODEL_CHUNK_SIZE)):
            models = scorer.fit(bands, block, components)
            row_weights = _compute_row_weights(models, scorer.xt, training.y, block)
            results.append(
                np.hstack([models.compute_coefficients(components), row_weights @ noise])
            )
        return components, np.concatenate(results)

    def estimate_seconds(self, samples: int, bands: int) -> float:
        models = min(samples, MAX_FOLDS if self.resamples == "loo" else self.resamples)
        return estimate_pls_score_seconds(samples, bands) + 1e-8 * models * samples * bands


def _compute_row_weights(models: PlsModels, xt: Floats, y: Floats, training_masks: Mask) -> Floats:
    """Return row weights (splits, rows) whose dot product with a band is that band's coefficient.

    They also give the coefficients of noise too faint to affect the fit. The coefficients are a
    combination of the unit weight vectors, each of which is X' times the residuals before its
    component, normalized.
    """
    coefficients = models.compute_coefficients(models.y_loadings.shape[1])
    norms = models.y_loadings * models.score_squares
    multipliers = np.matvec(models.weights, coefficients) / np.where(norms > 0, norms, np.inf)
    # A component's fit is missing from the residuals before every later one.
    later_sums = multipliers.sum(axis=1, keepdims=True) - multipliers.cumsum(axis=1)
    fitted = np.vecmat(later_sums * models.y_loadings, models.rotations) @ xt
    residuals = multipliers.sum(axis=1, keepdims=True) * (y - y.mean()) - fitted
    return training_masks * (
        residuals - residuals.mean(axis=1, keepdims=True, where=training_masks)
    )
