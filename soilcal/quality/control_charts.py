"""Self-starting control charts for a check soil, with the standard run rules."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Literal, Self

import numpy as np
import scipy
from pydantic import BaseModel, Field

from soilcal.core.numerics.arrays import Floats
from soilcal.core.spectra import Spectra

WARNING_SDS, ACTION_SDS, RUN_LENGTH = 2, 3, 9
MIN_BASELINE_SCANS, MAX_BASELINE_SCANS = 5, 20
# A bad white reference shifts the mean absorbance, which most models ignore.
MEAN_ABSORBANCE = "mean absorbance"
# Lower bounds on the SD, so that a very stable instrument does not signal shifts that change no
# result. In absorbance (0.1% of the reflectance), and as a fraction of the validation RMSE.
MIN_ABSORBANCE_SD, MIN_PROPERTY_SD = 5e-4, 0.1

RunRule = Literal["past_action", "two_of_three", "nine_in_a_row", "no_value"]
# A scan's distance from the centre in SDs, and the run rule that it violates.
ScanEvaluation = tuple[float | None, RunRule | None]
# A stored scan's batch, value, score and rule.
EvaluatedPoint = tuple[str, float | None, float | None, str | None]
RULE_DESCRIPTIONS: dict[str, str] = {
    "past_action": "is past the action limit",
    "two_of_three": "was past the same warning limit in two of three scans",
    "nine_in_a_row": "was on one side of its centre in nine scans in a row",
    "no_value": "could not be given",
}


class ChartLimits(BaseModel):
    centre: float
    sd: float
    warning: float = Field(description="Distance from the centre: 2 SDs, widened by Student's t.")
    action: float = Field(description="Distance from the centre: 3 SDs, widened by Student's t.")
    scans: int = Field(description="The number of baseline scans: one per batch, up to 20.")


class ChartState(BaseModel):
    """The chart history needed to evaluate the next scan."""

    least_sd: float
    baseline: list[float] = []
    scores: list[float] = []

    @property
    def limits(self) -> ChartLimits | None:
        if (count := len(self.baseline)) < MIN_BASELINE_SCANS:
            return None
        sd = max(float(np.std(self.baseline, ddof=1)), self.least_sd)
        t_quantiles = scipy.special.stdtrit(
            count - 1, scipy.special.ndtr([WARNING_SDS, ACTION_SDS])
        )
        warning, action = t_quantiles * sd * math.sqrt(1 + 1 / count)
        centre = float(np.mean(self.baseline))
        return ChartLimits(centre=centre, sd=sd, warning=warning, action=action, scans=count)

    @classmethod
    def from_points(cls, least_sd: float, points: Iterable[EvaluatedPoint]) -> Self:
        """Rebuild the state from `points`, grouped by batch, with their scores and rules."""
        state = cls(least_sd=least_sd)
        for _, batch_points in groupby(points, key=itemgetter(0)):
            _, values, scores, rules = zip(*batch_points, strict=True)
            state._record_batch(values, scores, has_signal=any(rules))
        return state

    def add_scan(self, value: float | None) -> ScanEvaluation:
        """Evaluate and record a batch with one scan."""
        return self.add_batch([value])[0]

    def add_batch(self, values: Sequence[float | None]) -> list[ScanEvaluation]:
        """Evaluate and record one batch of scans, against the limits from before it.

        Scans of one batch are correlated. So each is compared with the action limit, but only the
        first with a value counts for the other run rules and enters the baseline.
        """
        limits, history = self.limits, self.scores
        evaluations: list[ScanEvaluation] = []
        for value in values:
            if value is None:
                evaluations.append((None, "no_value"))
            elif limits is None:
                evaluations.append((None, None))
            else:
                score = _compute_score(value, limits)
                rule = find_violated_rule([*history, score], 1 / math.sqrt(limits.scans))
                evaluations.append((score, rule))
                history = []
        scores, rules = zip(*evaluations, strict=True)
        self._record_batch(values, scores, has_signal=any(rules))
        return evaluations

    def _record_batch(
        self, values: Sequence[float | None], scores: Sequence[float | None], *, has_signal: bool
    ) -> None:
        first_score = [score for score in scores if score is not None][:1]
        self.scores = (self.scores + first_score)[-RUN_LENGTH:]
        if not has_signal and len(self.baseline) < MAX_BASELINE_SCANS:
            self.baseline = self.baseline + [value for value in values if value is not None][:1]


def find_violated_rule(scores: list[float], centre_error: float) -> RunRule | None:
    """Return the run rule that the last of `scores` violates, if any.

    A score within `centre_error`, the centre's standard error, counts for neither side.
    """
    aligned_scores = [score * np.sign(scores[-1]) for score in scores]
    if aligned_scores[-1] > ACTION_SDS:
        return "past_action"
    if aligned_scores[-1] > WARNING_SDS and max(aligned_scores[-3:-1], default=0) > WARNING_SDS:
        return "two_of_three"
    if len(aligned_scores) >= RUN_LENGTH and min(aligned_scores[-RUN_LENGTH:]) > centre_error:
        return "nine_in_a_row"
    return None


def _compute_score(value: float, limits: ChartLimits) -> float:
    """Scale `value` piecewise linearly, so that the warning limit is 2 and the action limit 3.

    The limits come from Student's t, so the false alarm rate does not depend on the number of
    baseline scans (Hawkins's self-starting chart).
    """
    distance = abs(value - limits.centre)
    magnitude = np.interp(
        distance, [0, limits.warning, limits.action], [0, WARNING_SDS, ACTION_SDS]
    )
    return math.copysign(
        max(float(magnitude), ACTION_SDS * distance / limits.action), value - limits.centre
    )


def compute_mean_absorbance(spectra: Spectra) -> Floats:
    """Return the mean absorbance per row over its finite bands, or NaN. Shape (rows,)."""
    values = np.ma.masked_invalid(spectra.to_signal("absorbance").values)
    return np.ma.filled(values.mean(axis=1), np.nan)
