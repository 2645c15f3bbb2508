from collections.abc import Sequence
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from soilcal.core.numerics.arrays import Ints
from soilcal.core.numerics.folds import assign_folds
from soilcal.methods.preprocessing.step import Step
from soilcal.methods.validation.scheme import Scheme, SplitData, group_rows_by_fold


class KFold(Scheme):
    """Random folds, each predicted by the whole recipe fitted on the others."""

    is_random_partition: ClassVar[bool] = True

    method: Literal["kfold"] = "kfold"
    folds: int = Field(10, ge=2, le=100)
    """The number of folds. It is reduced if there are fewer samples or groups."""
    stratified: bool | None = None
    """Spread similar target values across the folds, so that every fit covers the whole range.
    Default: true, unless the regressor fits all targets jointly."""

    def split_rows(self, data: SplitData) -> list[Ints]:
        groups = data.groups
        if not self.stratified:
            return group_rows_by_fold(assign_folds(groups, self.folds, data.seed))
        rng = np.random.default_rng(data.seed)
        group_means = np.bincount(groups, data.y) / np.bincount(groups)
        ranks = np.lexsort((rng.random(len(group_means)), group_means)).argsort()
        strata = np.tile(np.arange(self.folds), (len(group_means) // self.folds + 1, 1))
        return group_rows_by_fold(rng.permuted(strata, axis=1).ravel()[ranks[groups]])

    def resolve_defaults(self, steps: Sequence[Step], joint: bool) -> Self:
        if self.stratified is not None:
            return self
        return self.model_copy(update={"stratified": not joint})

    @property
    def reads_target(self) -> bool:
        return bool(self.stratified)

    def format_label(self, split_count: int, group_column: str | None) -> str:
        if group_column:
            return f"{split_count} folds by {group_column}"
        return f"{split_count} random folds"
