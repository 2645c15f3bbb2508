"""Kennard-Stone and SPXY as cross-validation splitters."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils.validation import check_array

from soilcal.core.numerics.arrays import Ints
from soilcal.fitting.samples import MIN_GROUPS
from soilcal.methods.validation.holdout import Holdout
from soilcal.methods.validation.scheme import SplitData
from soilcal.sklearn.errors import EstimatorInputError
from soilcal.sklearn.validation import encode_groups, validate_parameters, validate_targets

DEFAULT_FRACTION: float = Holdout.model_fields["fraction"].default


class HoldoutSplitter(BaseCrossValidator):
    """The base class of the splitters that make one split with a `holdout` scheme."""

    __metadata_request__split = {"groups": True}
    split_name: ClassVar[str]

    def __init__(self, fraction: float = DEFAULT_FRACTION) -> None:
        self.fraction = fraction

    def split(
        self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[tuple[Ints, Ints]]:
        """Yield the ascending row indices of the training set and of the test set, once.

        Args:
            X: Spectra, shape (samples, bands), all finite. Distances are computed on them as given.
            y: Laboratory values, shape (samples,) or (samples, targets). Only SPXY reads them.
            groups: Group labels, shape (samples,). A group is selected whole, by its mean.

        Raises:
            ValueError: If `fraction` or the input is invalid.
        """
        parameters = {"split": self.split_name, "fraction": self.fraction}
        scheme = validate_parameters(Holdout, parameters, self)
        x = check_array(X, dtype=np.float64, input_name="X")
        values, group_indices = np.zeros(len(x)), encode_groups(groups, len(x))
        if scheme.reads_target:
            values = check_array(validate_targets(self, y, len(x)), ensure_2d=False, input_name="y")
        if (group_count := group_indices.max() + 1) < MIN_GROUPS:
            detail = f"The rows of X form {group_count} group; a split needs {MIN_GROUPS}."
            raise EstimatorInputError("too_few_samples", detail)
        data = SplitData(
            y=values,
            groups=group_indices,
            seed=0,
            get_labels=lambda _: [],
            preprocess=lambda _: x,
            test_dataset_rows=np.empty(0, np.int64),
        )
        for test_rows in scheme.split_rows(data):
            yield np.setdiff1d(np.arange(len(x)), test_rows), test_rows

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        """Return 1, the number of splits."""
        return 1


class KennardStone(HoldoutSplitter):
    """One split whose training spectra cover the space evenly, by Euclidean distance.

    Only interior samples are left for the test set, so its scores are optimistic.

    Args:
        fraction: The fraction of samples, or of groups, used for training.
    """

    split_name = "kennard_stone"


class SPXY(HoldoutSplitter):
    """Kennard-Stone on the sum of the distances in X and in y, each divided by its maximum.

    Args:
        fraction: The fraction of samples, or of groups, used for training.
    """

    split_name = "spxy"
