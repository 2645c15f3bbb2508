"""The base class of validation schemes, and their input."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.methods.method import Method
from soilcal.methods.preprocessing.step import Step


@dataclass(frozen=True)
class SplitData:
    """The samples to split: those with a reference value, indexed from 0."""

    y: Floats
    groups: Ints  # numbered from 0, none unused
    seed: int
    get_labels: Callable[[str], list[str]]
    preprocess: Callable[[Sequence[Step]], Floats]
    test_dataset_rows: Ints  # the rows of a separate test dataset, numbered after these


class Scheme(Method):
    # True if each sample is held out once, at random, as intervals and verdicts require.
    is_random_partition: ClassVar[bool] = False
    # True if the user specifies the held-out rows.
    is_user_defined: ClassVar[bool] = False

    @abstractmethod
    def split_rows(self, data: SplitData) -> list[Ints]:
        """Return the held-out row indices of each split. All other rows are calibration rows."""

    @abstractmethod
    def format_label(self, split_count: int, group_column: str | None) -> str:
        """Describe the splits for display. `group_column` is the column that defined the groups."""

    def get_size_proxy(self) -> Scheme:
        """Return a cheap scheme with the same number and sizes of splits, for cost estimates."""
        return self

    def resolve_defaults(self, steps: Sequence[Step], joint: bool) -> Self:
        """Fill in defaults from a recipe's `steps`; `joint` if it fits all targets together."""
        return self

    @property
    def reads_target(self) -> bool:
        return False


def group_rows_by_fold(folds: Ints) -> list[Ints]:
    order = np.argsort(folds, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(folds[order])) + 1)


def count_calibration_groups(groups: Ints, fraction: float) -> int:
    """Return `fraction` of the group count, leaving at least one group on each side."""
    count = int(groups.max()) + 1
    return min(max(round(fraction * count), 1), count - 1)
