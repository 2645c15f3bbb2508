"""Grouping of rows by soil and by site, so that no split separates dependent rows."""

import re
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from soilcal.core.dataset import Dataset
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Ints, Mask
from soilcal.methods.sampling.replicates import ReplicateDetector, label_connected_rows

MIN_SAMPLES, MIN_GROUPS = 5, 3
# From largest to smallest. Each level may be nested in those before it.
SITE_LEVELS = ("farm", "field", "site", "profile", "core")
SITE_HEADER_PATTERN = re.compile(
    rf"(?:id|soil|sample|sampling)?({'|'.join(SITE_LEVELS)})s?(?:id|name|no|nr|num|number|code|label)?"
)


@dataclass(frozen=True)
class Groups:
    """Each row's soil and site index for one target. Without a column, each soil is a site."""

    soils: Ints
    sites: Ints
    tuning_groups: Ints
    column: str | None = None
    auto_detected: bool = False
    # True if the column names sites and some site has several soils.
    has_sites: bool = False
    notes: tuple[str, ...] = ()

    def get_indices(self, group_by_site: bool) -> Ints:
        """Return each row's site index if `group_by_site`, else its soil index."""
        return self.sites if group_by_site else self.soils

    def find_dependent_rows(self, rows: Ints, group_by_site: bool) -> Mask:
        """Return the mask of rows sharing a group or a soil with `rows`. A soil may span sites."""
        groups = self.get_indices(group_by_site)
        return np.isin(groups, groups[rows]) | np.isin(self.soils, self.soils[rows])

    def pad_to(self, row_count: int) -> Self:
        """Return these groups extended to `row_count` rows, each new row in its own group."""
        singletons = np.arange(len(self.soils), row_count)
        soil_indices, sites, tuning_groups = (
            np.concatenate([groups, singletons])
            for groups in (self.soils, self.sites, self.tuning_groups)
        )
        return replace(self, soils=soil_indices, sites=sites, tuning_groups=tuning_groups)


class GroupBuilder:
    """A builder of each target's `Groups` for one dataset."""

    def __init__(self, dataset: Dataset, group_by: str | Literal[False] | None) -> None:
        """Group by the column `group_by`. None detects a site column; False uses no column."""
        self.dataset, self.group_by = dataset, group_by
        self._replicates = ReplicateDetector(dataset)

    def build_groups(self, target: str) -> Groups:
        """Return the groups for `target`.

        Raises:
            InputError: If the target is constant or has too few independent values.
        """
        y = self.dataset.get_target(target).values
        has_value = np.isfinite(y)
        has_enough_values = has_value.sum() >= MIN_SAMPLES
        soil_indices = self._replicates.assign_soils(y) if has_enough_values else np.arange(len(y))
        groups, site_groups = (
            Groups(soil_indices, soil_indices, soil_indices),
            self._group_by_site(soil_indices, has_value),
        )
        if self.group_by:
            groups = self._group_by_column(self.group_by, [], soil_indices, has_value)
        elif self.group_by is None:
            groups = site_groups or groups
        group_count = _count_groups(groups.tuning_groups, has_value)
        if group_count < MIN_GROUPS or not has_enough_values:
            raise InputError(
                "too_few_samples",
                f"{target!r} has {has_value.sum()} values in {group_count} independent groups. A "
                f"calibration needs at least {MIN_SAMPLES} values in {MIN_GROUPS} groups.",
            )
        if not np.ptp(y[has_value]):
            raise InputError(
                "constant_target",
                f"Every value of {target!r} is {y[has_value][0]:g}, so it cannot be calibrated.",
            )
        return replace(groups, notes=_build_notes(groups, site_groups, has_value))

    def _group_by_site(self, soil_indices: Ints, has_value: Mask) -> Groups | None:
        """Group by the largest site level with `MIN_GROUPS` sites, or else by one with two."""
        names = [*self.dataset.texts, *self.dataset.numbers]
        columns = [
            name for level in SITE_LEVELS for name in names if _parse_site_level(name) == level
        ]
        candidates = []
        for index, column in enumerate(columns):
            groups = self._group_by_column(column, columns[:index], soil_indices, has_value)
            largest_site = np.bincount(groups.sites, has_value).argmax()
            outside_largest = has_value & (groups.sites != largest_site)
            if groups.has_sites and _count_groups(soil_indices, outside_largest) >= MIN_SAMPLES:
                candidates.append(replace(groups, auto_detected=True))
        sufficient = (
            groups for groups in candidates if _count_groups(groups.sites, has_value) >= MIN_GROUPS
        )
        return next(
            sufficient, replace(candidates[0], tuning_groups=soil_indices) if candidates else None
        )

    def _group_by_column(
        self, column: str, parent_columns: list[str], soil_indices: Ints, has_value: Mask
    ) -> Groups:
        """Group by `column` nested in `parent_columns`. An unlabelled row gets its soil's group."""
        labels = np.array([self.dataset.get_labels(name) for name in (column, *parent_columns)]).T
        labelled, keys = labels[:, 0] != "", np.unique(labels, axis=0, return_inverse=True)[1]
        rows = np.arange(len(soil_indices))
        # A soil's first labelled row, or else its first.
        order = np.argsort(~labelled, kind="stable")
        first_rows = order[np.unique(soil_indices[order], return_index=True)[1]]
        first_with_key = np.unique(keys, return_index=True)[1][keys]
        linked_rows = np.where(labelled, first_with_key, first_rows[soil_indices])
        sites = label_connected_rows(np.array([rows, linked_rows]), len(rows))
        merges_soils = _count_groups(sites, has_value) < _count_groups(soil_indices, has_value)
        has_sites = bool(_parse_site_level(column)) and merges_soils
        return Groups(soil_indices, sites, sites, column, has_sites=has_sites)


def _parse_site_level(header: str) -> str | None:
    match = SITE_HEADER_PATTERN.fullmatch(re.sub(r"[\W_]", "", header.lower()))
    return match and match[1]


def _count_groups(groups: Ints, rows: Mask) -> int:
    return len(np.unique(groups[rows]))


def _build_notes(groups: Groups, site_groups: Groups | None, has_value: Mask) -> tuple[str, ...]:
    sample_count, soil_count = has_value.sum(), _count_groups(groups.soils, has_value)
    site_count = _count_groups(groups.sites, has_value)
    notes = []
    if soil_count < sample_count:
        notes.append(
            f"The {sample_count} samples form {soil_count} groups of replicates; none was split."
        )
    if groups.column:
        notes.append(
            f"The column {groups.column!r} makes {site_count} groups, which were not split: "
            f"metrics and intervals apply to a new {_parse_site_level(groups.column) or 'group'}."
        )
    if groups.auto_detected:
        notes[-1] += " For a model of these same sites only, set group_by to false."
    elif site_groups and _count_groups(site_groups.sites, has_value) < site_count:
        notes.append(
            f"The metrics apply only to these same sites: see the column {site_groups.column!r}."
        )
    return tuple(notes)
