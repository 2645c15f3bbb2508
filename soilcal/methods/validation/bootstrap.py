from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from soilcal.core.numerics.arrays import Ints, Mask
from soilcal.methods.validation.kfold import KFold
from soilcal.methods.validation.scheme import Scheme, SplitData, count_calibration_groups

MAX_REFITS = 500


class Bootstrap(Scheme):
    """Repeated random splits into calibration and validation, to show the spread of R² and RMSE."""

    method: Literal["bootstrap"] = "bootstrap"
    repeats: int = Field(100, ge=2, le=20_000)
    """The number of splits: at most 500, unless `fixed` is true."""
    fraction: float = Field(2 / 3, ge=0.05, le=0.95)
    """The fraction of samples, or of groups, used for calibration."""
    fixed: bool = False
    """Reuse the final model's bands and parameters in every split. This is fast but optimistic, so
    it is reported as `tuning`, and `validation` comes from ten folds."""

    @model_validator(mode="after")
    def _validate_repeats(self) -> Self:
        if self.repeats > MAX_REFITS and not self.fixed:
            raise ValueError(f"repeats ({self.repeats}) above {MAX_REFITS} requires fixed=true")
        return self

    def split_rows(self, data: SplitData) -> list[Ints]:
        rng = np.random.default_rng(data.seed)
        masks = self.draw_training_masks(data.groups, self.repeats, rng)
        return [np.flatnonzero(~mask) for mask in masks]

    def draw_training_masks(self, groups: Ints, repeats: int, rng: np.random.Generator) -> Mask:
        """Return random masks of calibration rows, shape (repeats, rows)."""
        group_mask = np.arange(groups.max() + 1) < count_calibration_groups(groups, self.fraction)
        return rng.permuted(np.tile(group_mask, (repeats, 1)), axis=1)[:, groups]

    def format_label(self, split_count: int, group_column: str | None) -> str:
        if self.fixed:
            return KFold().format_label(split_count, group_column)
        return f"{split_count} random splits" + (f" by {group_column}" if group_column else "")
