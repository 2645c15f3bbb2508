"""The input data of a plan: a dataset, its groups, and any separate test datasets."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from soilcal.core.bounds import Bounds
from soilcal.core.dataset import Column, Dataset
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints, find_finite_rows
from soilcal.core.spectra import Spectra
from soilcal.core.units import find_property
from soilcal.fitting.samples import CalibrationSet, Samples
from soilcal.methods.preprocessing.step import Step
from soilcal.methods.sampling.groups import GroupBuilder, Groups
from soilcal.methods.validation.scheme import SplitData
from soilcal.quality.version_test import check_lab_method
from soilcal.recipes.recipe import Recipe
from soilcal.recipes.specs import AnyRecipe, Spec, resolve_recipe


class Study:
    """The data of a plan. Rows are numbered through the dataset, then through each test dataset."""

    def __init__(self, spec: Spec, dataset: Dataset, test_datasets: dict[str, Dataset]) -> None:
        self.dataset, self.test_datasets, self.seed = dataset, test_datasets, spec.seed
        self.ids = [*dataset.ids, *chain.from_iterable(test.ids for test in test_datasets.values())]
        self.y = {target: self._get_values(target) for target in spec.targets}
        grouping = GroupBuilder(dataset, spec.group_by)
        self.groups: dict[str, Groups] = {
            target: grouping.build_groups(target).pad_to(len(self.ids)) for target in spec.targets
        }

    @cached_property
    def bounds(self) -> Bounds:
        return Bounds.from_spectra(self.dataset.spectra)

    @cached_property
    def samples(self) -> Samples:
        """All spectra on the dataset's grid, with NaN for out-of-bounds values."""
        spectra, tests = self.dataset.spectra, self.test_datasets.values()
        grid, signal = spectra.grid, spectra.signal
        test_values = [test.spectra.to_signal(signal).to_grid(grid).values for test in tests]
        values = np.vstack([spectra.values, *test_values]) if test_values else spectra.values
        masked = Spectra(values=self.bounds.mask_outside(values), grid=grid, signal=signal)
        return Samples(masked, lambda key: self.y[key] if key in self.y else self._get_values(key))

    def get_labelled_rows(self, target: str) -> Ints:
        """Return the rows of the training dataset that have a value of `target`."""
        return np.flatnonzero(np.isfinite(self.y[target][: len(self.dataset.ids)]))

    def resolve_recipes(self, requested: AnyRecipe, target: str) -> list[Recipe]:
        """Return the member recipes of `requested`. Those of `auto` depend on the sample count."""
        soils = np.unique(self.groups[target].soils[self.get_labelled_rows(target)])
        return resolve_recipe(requested, self.dataset.spectra.grid, len(soils)).members

    def get_test_rows(self, target: str, dataset_id: str) -> Ints:
        """Return the rows of the test dataset `dataset_id` that have a value of `target`."""
        test, preceding = self.test_datasets[dataset_id], list(self.test_datasets.values())
        preceding = [self.dataset, *preceding[: list(self.test_datasets).index(dataset_id)]]
        rows = sum(len(part.ids) for part in preceding) + np.arange(len(test.ids))
        if test.ids == self.dataset.ids and np.array_equal(
            test.spectra.values, self.dataset.spectra.values, equal_nan=True
        ):
            raise InputError("bad_test_dataset", "The test dataset is the calibration dataset.")
        if not len(rows := rows[np.isfinite(self.y[target][rows])]):
            raise InputError("bad_test_dataset", f"The test dataset has no value of {target!r}.")
        return rows

    def build_split_data(
        self, target: str, group_by_site: bool, test_sample_count: int
    ) -> SplitData:
        labelled_rows = self.get_labelled_rows(target)

        def preprocess_rows(steps: Sequence[Step]) -> Floats:
            x = self.samples.preprocess(steps, labelled_rows).values[labelled_rows]
            unusable = ~find_finite_rows(x)
            x[unusable] = x[~unusable].mean(axis=0) if unusable.any() else 0
            return x

        groups = self.groups[target].get_indices(group_by_site)[labelled_rows]
        return SplitData(
            y=self.y[target][labelled_rows],
            groups=np.unique(groups, return_inverse=True)[1],
            seed=self.seed,
            get_labels=lambda name: np.array(self.dataset.get_labels(name))[labelled_rows].tolist(),
            preprocess=preprocess_rows,
            test_dataset_rows=np.arange(test_sample_count) + len(labelled_rows),
        )

    def build_train_set(
        self, validation_rows: Ints, target: str, group_by_site: bool, seed: int
    ) -> CalibrationSet:
        """Build the training set without `validation_rows` and the rows that share their groups."""
        groups, all_rows = self.groups[target], np.arange(len(self.dataset.ids))
        allowed_rows = all_rows[
            ~groups.find_dependent_rows(validation_rows, group_by_site)[all_rows]
        ]
        labelled_rows = self.get_labelled_rows(target)
        return CalibrationSet(
            self.samples,
            np.intersect1d(allowed_rows, labelled_rows),
            groups.tuning_groups,
            seed,
            companion_rows=np.setdiff1d(allowed_rows, labelled_rows),
        )

    def _get_values(self, target: str) -> Floats:
        column, tests = self.dataset.get_target(target), self.test_datasets.values()
        test_values = [_get_test_values(column, target, test) for test in tests]
        return np.concatenate([column.values, *test_values])


def _get_test_values(training_column: Column, target: str, test: Dataset) -> Floats:
    """Return the values of `target` in `test`, in the unit of `training_column`."""
    if not find_property(target, test.numbers):
        return np.full(len(test.ids), np.nan)
    column = test.get_target(target)
    check_lab_method(target, training_column.method, column.method)
    return column.to_unit(target, training_column.unit).values
