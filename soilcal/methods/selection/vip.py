"""Selection by variable importance in projection."""

from typing import Literal

import numpy as np
from pydantic import Field

from soilcal.methods.method import Findings
from soilcal.methods.regression.components import estimate_pls_score_seconds
from soilcal.methods.regression.regressor import Training
from soilcal.methods.selection.pls_selector import PlsSelector
from soilcal.methods.selection.selector import Selection, build_band_curve


class Vip(PlsSelector):
    """Keep the bands whose variable importance in projection (VIP), in a PLSR model of all bands,
    reaches a threshold."""

    method: Literal["vip"] = "vip"
    threshold: float = Field(1.0, ge=0, le=10)
    """The minimum VIP to keep. The mean of VIP² is 1."""

    def select(self, training: Training) -> Selection:
        scorer, bands = self.build_scorer(training), np.arange(len(training.positions))
        components = self.resolve_component_count(scorer, bands)
        vip = scorer.fit(bands, scorer.all_rows, components).compute_vip(components)[0]
        curve = build_band_curve(
            training, "Variable importance in projection", "VIP", vip, self.threshold
        )
        findings = Findings(chosen={"components": components}, curves=[curve])
        return Selection.from_mask(vip >= self.threshold, vip, findings)

    def estimate_seconds(self, samples: int, bands: int) -> float:
        return estimate_pls_score_seconds(samples, bands) + 5e-8 * samples * bands
