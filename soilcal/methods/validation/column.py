from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Ints
from soilcal.methods.validation.scheme import Scheme, SplitData, group_rows_by_fold

MAX_FOLDS = 500


class ByColumn(Scheme):
    """Folds or a test set defined by a column of the dataset.

    Samples with an empty cell are always used for calibration. Replicates of a held-out sample are
    excluded from that split's calibration.
    """

    is_user_defined: ClassVar[bool] = True

    method: Literal["column"] = "column"
    column: str = Field(min_length=1, max_length=200)
    test: str | float | None = None
    """The value that marks the test samples. Default: each distinct value is a fold."""

    def split_rows(self, data: SplitData) -> list[Ints]:
        labels = np.array(data.get_labels(self.column))
        values, folds = np.unique(labels, return_inverse=True)
        value_list = ", ".join(values[:10])
        if self.test is not None:
            test_label = self.test if isinstance(self.test, str) else f"{self.test:.15g}"
            if test_label not in values or len(values) < 2:
                raise InputError(
                    "bad_split_column",
                    f"test={test_label!r} must match some but not all samples. "
                    f"Column {self.column!r} has the values: {value_list}.",
                )
            return [np.flatnonzero(labels == test_label)]
        if not 2 <= len(values) <= MAX_FOLDS:
            raise InputError(
                "bad_split_column",
                f"Column {self.column!r} must have 2 to {MAX_FOLDS} distinct values to define "
                f"folds, but has {len(values)}: {value_list}.",
            )
        return [rows for rows in group_rows_by_fold(folds) if labels[rows[0]]]

    def format_label(self, split_count: int, group_column: str | None) -> str:
        return f"{'folds' if self.test is None else 'test set'} from column {self.column}"
