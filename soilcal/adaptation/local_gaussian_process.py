"""A local Gaussian process with the parent's predictions as its prior mean."""

from typing import Literal

import numpy as np

from soilcal.adaptation.base import AdaptationData, AdaptedModel, Adapter
from soilcal.adaptation.local_ensemble import fit_local_ensemble
from soilcal.core.numerics.arrays import Mask
from soilcal.core.numerics.folds import subsample_indices
from soilcal.core.spectra import Spectra, convert_signal
from soilcal.methods.regression.gaussian_process.model_averaging import PriorMean
from soilcal.methods.transforms import Sqrt
from soilcal.model.adjusted_ensemble import AdjustedEnsemble, apply_transform
from soilcal.model.calibration import apply_corrections
from soilcal.model.pipeline import WeightedEnsemble

MAX_SAMPLES = 1000


class GaussianProcessAdapter(Adapter):
    """A Gaussian process on local laboratory values, which also fit the parent's weight."""

    method: Literal["local_gaussian_process"] = "local_gaussian_process"

    def adapt(self, model: AdaptedModel, data: AdaptationData, rows: Mask) -> AdaptedModel:
        training_rows = np.flatnonzero(rows & np.isfinite(data.values))
        training_rows = training_rows[subsample_indices(len(training_rows), MAX_SAMPLES)]
        y, spectra = data.values[training_rows], data.scans.dataset.spectra
        transform = Sqrt() if _has_target_transform(model.blend) and y.min() >= 0 else None
        values = apply_corrections(spectra.values[training_rows], model.corrections)
        # Samples are few, so drop incomplete bands (which the parent does not read), not rows.
        absorbance = convert_signal(values, spectra.signal, "absorbance")
        values[:, np.isnan(absorbance).any(axis=0)] = np.nan
        prior_mean = apply_transform(model.predict(data, training_rows)[0], transform)
        fit = fit_local_ensemble(
            Spectra(values=values, grid=spectra.grid, signal=spectra.signal),
            apply_transform(y, transform),
            data.groups[training_rows],
            PriorMean(prior_mean, data.parent_probability),
        )
        ensemble = AdjustedEnsemble(
            pipelines=fit.ensemble.pipelines,
            weights=fit.ensemble.weights,
            parent=model.blend,
            slope=fit.slope,
            transform=transform,
        )
        return model.with_ensemble(ensemble, fit.members)


def _has_target_transform(ensemble: WeightedEnsemble) -> bool:
    """Return whether the parent transforms the target. It had enough values to detect skew."""
    if isinstance(ensemble, AdjustedEnsemble):
        return _has_target_transform(ensemble.parent)
    return any(pipeline.transform for pipeline in ensemble.pipelines)
