"""Direct standardisation (Wang, Veltkamp and Kowalski 1991), regularised by a ridge penalty."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from soilcal.adaptation.base import AdaptationData, AdaptedModel, Adapter
from soilcal.core.numerics.arrays import Mask
from soilcal.core.numerics.pca import fit_pca
from soilcal.model.standardisation import Standardisation

MAX_COMPONENTS = 40


class DirectStandardisation(Adapter):
    """A linear map from scans in the new condition to the parent's condition. Requires pairs."""

    method: Literal["direct_standardisation"] = "direct_standardisation"
    needs_pairs: ClassVar[bool] = True
    penalty: float = Field(0.5, gt=0, le=1e9)
    """The ridge penalty over the new scans' variance. High values add only the mean difference."""

    def adapt(self, model: AdaptedModel, data: AdaptationData, rows: Mask) -> AdaptedModel:
        scans = data.scans
        old, new = (absorbance[rows & scans.paired] for absorbance in scans.absorbance)
        differences, inputs = np.nan_to_num(old - new), new[:, scans.used_bands]
        mean, components, variances, total_variance = fit_pca(inputs, MAX_COMPONENTS)
        scores = (inputs - mean) @ components.T
        penalized_variances = (len(inputs) - 1) * variances + self.penalty * total_variance
        directions = scores.T @ differences / penalized_variances[:, None]
        correction = Standardisation(
            signal=scans.dataset.spectra.signal,
            offset=differences.mean(axis=0) - components @ mean @ directions,
            read=scans.used_bands,
            loadings=np.ascontiguousarray(components.T),
            directions=directions,
        )
        return model.model_copy(update={"corrections": [correction, *model.corrections]})
