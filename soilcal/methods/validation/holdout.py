from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import Field
from scipy import sparse

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.methods.preprocessing import Steps
from soilcal.methods.preprocessing.step import Step
from soilcal.methods.sampling.kennard_stone import select_kennard_stone
from soilcal.methods.sampling.spxy import select_spxy
from soilcal.methods.validation.scheme import Scheme, SplitData, count_calibration_groups


class Holdout(Scheme):
    """One split into calibration and validation samples.

    Kennard-Stone and SPXY leave only interior samples for validation, which is optimistic, so
    metrics from random folds are also reported.
    """

    method: Literal["holdout"] = "holdout"
    split: Literal["random", "kennard_stone", "spxy"] = "random"
    """How the calibration samples are selected."""
    fraction: float = Field(0.7, ge=0.05, le=0.95)
    """The fraction of samples, or of groups, used for calibration."""
    preprocess: Steps | None = None
    """The preprocessing applied before distances are computed. Default: the first recipe's."""

    def split_rows(self, data: SplitData) -> list[Ints]:
        groups = data.groups
        count = count_calibration_groups(groups, self.fraction)
        if self.split == "random":
            selected = np.random.default_rng(data.seed).permutation(groups.max() + 1)[:count]
        else:
            x = _compute_group_means(data.preprocess(self.preprocess or []), groups)
            y = _compute_group_means(data.y, groups)
            selected = (
                select_spxy(x, y, count) if self.reads_target else select_kennard_stone(x, count)
            )
        return [np.flatnonzero(~np.isin(groups, selected))]

    def get_size_proxy(self) -> Scheme:
        return Holdout(fraction=self.fraction)

    def resolve_defaults(self, steps: Sequence[Step], joint: bool) -> Self:
        is_resolved = self.split == "random" or self.preprocess is not None
        return self if is_resolved else self.model_copy(update={"preprocess": steps})

    @property
    def reads_target(self) -> bool:
        return self.split == "spxy"

    def format_label(self, split_count: int, group_column: str | None) -> str:
        grouping = f" by {group_column}" if group_column else ""
        return f"{self.split} holdout{grouping}, {self.fraction:.0%} for calibration"


def _compute_group_means(values: Floats, groups: Ints) -> Floats:
    weights = 1 / np.bincount(groups)[groups]
    return sparse.csr_array((weights, (groups, np.arange(len(groups))))) @ values
