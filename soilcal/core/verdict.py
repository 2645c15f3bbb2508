"""A model's fitness for use, rated by its worst validation or test result."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel

from soilcal.core.metrics import rate_rpd

Category = Literal["excellent", "good", "moderate", "poor", "no_better_than_mean"]
CATEGORIES: tuple[Category, ...] = get_args(Category)
# By chance, a model without skill reaches a held-out R² of about this value over the sample count.
CHANCE_R2_FACTOR = 3
# R² is unreliable below this sample count.
MIN_EVIDENCE_SAMPLES = 10
USE_BY_CATEGORY = {
    "excellent": "fit for quantitative work. Test it on independent samples before routine use",
    "good": "fit for quantitative estimates",
    "moderate": "fit for screening, and for telling high from low",
    "poor": "a rough indication only",
}
TESTED_USE = "fit to stand in for the laboratory, on soils like those of its test"


class Evidence(NamedTuple):
    source: str
    samples: int  # that are independent
    r2: float | None
    rpd: float | None
    passed: bool | None = None  # of a test on independent samples

    @property
    def category(self) -> Category:
        if (self.r2 or 0) <= min(CHANCE_R2_FACTOR / self.samples, 0.3):
            return "no_better_than_mean"
        rating: Category = rate_rpd(self.rpd or math.inf)
        return max(rating, "moderate", key=CATEGORIES.index) if self.passed is False else rating


class Verdict(BaseModel):
    """A rating that follows the worst of the validation, random folds and tests."""

    category: Category
    message: str

    @property
    def has_skill(self) -> bool:
        return self.category != "no_better_than_mean"


def is_worse(category: Category, reference: Category) -> bool:
    return CATEGORIES.index(category) > CATEGORIES.index(reference)


def make_verdict(validation: Evidence, extra_evidence: Sequence[Evidence] = ()) -> Verdict:
    eligible = [
        validation,
        *(evidence for evidence in extra_evidence if evidence.samples >= MIN_EVIDENCE_SAMPLES),
    ]
    worst = max(
        eligible, key=lambda evidence: (CATEGORIES.index(evidence.category), -(evidence.r2 or 0))
    )
    category, source, r2 = worst.category, worst.source, worst.r2 or 0
    if category == "no_better_than_mean":
        message = f"R² is {r2:.2f} on {source}: no better than the mean. Do not rely on it"
    else:
        is_tested = category == "excellent" and any(evidence.passed for evidence in eligible)
        failure_note = ", which it failed" if worst.passed is False else ""
        use = TESTED_USE if is_tested else USE_BY_CATEGORY[category]
        message = f"RPD is {worst.rpd or math.inf:.2f} on {source}{failure_note}: {use}"
    return Verdict(category=category, message=f"{message}.")
