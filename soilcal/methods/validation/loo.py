from typing import ClassVar, Literal

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Ints
from soilcal.methods.validation.scheme import Scheme, SplitData, group_rows_by_fold

MAX_SPLITS = 2000


class LeaveOneOut(Scheme):
    """Each sample, or group, is predicted by the whole recipe fitted on the others."""

    is_random_partition: ClassVar[bool] = True

    method: Literal["loo"] = "loo"

    def split_rows(self, data: SplitData) -> list[Ints]:
        if (count := data.groups.max() + 1) > MAX_SPLITS:
            raise InputError(
                "too_many_splits",
                f"loo would fit the recipe {count} times; the limit is {MAX_SPLITS}. Use kfold.",
            )
        return group_rows_by_fold(data.groups)

    def format_label(self, split_count: int, group_column: str | None) -> str:
        return f"{split_count} folds by {group_column}" if group_column else "leave one out"
