"""Selection by Pearson's correlation with the target."""

from typing import Literal

import numpy as np
from pydantic import Field

from soilcal.methods.method import Findings
from soilcal.methods.regression.regressor import Training
from soilcal.methods.regression.two_stage_scoring import compute_correlations
from soilcal.methods.selection.selector import Selection, Selector, build_band_curve


class Correlation(Selector):
    """Keep the bands with the highest absolute correlation with the target."""

    method: Literal["correlation"] = "correlation"
    share: float = Field(0.35, gt=0, le=1)
    """The fraction of the bands to keep."""

    def select(self, training: Training) -> Selection:
        r = compute_correlations(training.x, training.y)
        selected_bands = np.argsort(-np.abs(r), kind="stable")[: max(1, round(self.share * len(r)))]
        curve = build_band_curve(
            training, "Correlation with the target", "r", r, abs(r[selected_bands[-1]])
        )
        return Selection(bands=np.sort(selected_bands), findings=Findings(curves=[curve]))

    def estimate_seconds(self, samples: int, bands: int) -> float:
        return 1e-3 + 1e-8 * samples * bands
