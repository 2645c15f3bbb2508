"""Alignment of datasets on a common axis, and column-wise joins."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from soilcal.core.band_map import build_regridding
from soilcal.core.dataset import Column, Dataset
from soilcal.core.errors import InputError
from soilcal.core.grid import Grid, convert_positions
from soilcal.core.numerics.arrays import Ints, Mask
from soilcal.core.results import Reason
from soilcal.core.spectra import Signal, Spectra
from soilcal.core.units import PropertyIndex, split_header
from soilcal.formats.limits import Limits
from soilcal.formats.scans import Columns
from soilcal.formats.tables.headers import HeaderIndex, get_method_header

MAX_SPACING_RATIO = 5


def find_covered_bands(target_grid: Grid, grid: Grid) -> Mask:
    """Mark the bands of `target_grid` that `grid` covers; none if `grid` is much coarser."""
    covered = build_regridding(grid, target_grid)[1]
    positions = convert_positions(grid.positions, grid.unit, target_grid.unit)
    within = (positions >= target_grid.positions[0]) & (positions <= target_grid.positions[-1])
    return covered & (MAX_SPACING_RATIO * within.sum() >= covered.sum())


def find_most_common_axis(parts: Sequence[Spectra]) -> tuple[Grid, Signal]:
    counts: Counter[Grid] = Counter()
    for part in parts:
        counts[part.grid] += len(part)
    grid = counts.most_common(1)[0][0]
    return grid, next(part.signal for part in parts if part.grid == grid)


def align_spectra(
    parts: Sequence[Spectra], target_grid: Grid, signal: Signal, limits: Limits
) -> tuple[list[Spectra], list[Reason]]:
    """Convert all `parts` to `signal` and to the bands of `target_grid` that they all cover."""
    grids = dict.fromkeys(part.grid for part in parts)
    band_mask = np.ones(len(target_grid), dtype=bool)
    for grid in grids:
        band_mask &= grid == target_grid or find_covered_bands(target_grid, grid)
        if 2 * band_mask.sum() < len(target_grid):
            raise InputError(
                "grids_differ",
                f"The axes overlap too little: {target_grid}, and {grid}. Use separate datasets.",
            )
    common_grid, count = target_grid.select_bands(band_mask), sum(map(len, parts))
    limits.check(spectra=count, values=count * len(common_grid))
    warnings = []
    if len(grids) > 1:
        message = f"The spectra have {len(grids)} axes. All were resampled to {common_grid}."
        warnings.append(Reason(code="resampled", message=message))
    if any(part.signal != signal for part in parts):
        warnings.append(
            Reason(code="converted", message=f"All spectra were converted to {signal}.")
        )
    return [
        part
        if (part.grid, part.signal) == (common_grid, signal)
        else part.to_signal(signal).to_grid(common_grid)
        for part in parts
    ], warnings


def align_columns(source: Dataset, rows: Ints, target: Dataset) -> Dataset:
    """Give the samples of `target` the columns of `source` at `rows`; -1 gives a missing value."""
    indices = rows.tolist()
    return target.copy_with(
        numbers={name: column.select_rows(rows) for name, column in source.numbers.items()},
        texts={
            header: [cells[row] if row >= 0 else "" for row in indices]
            for header, cells in source.texts.items()
        },
    )


def fill_missing_values(old: Dataset, new: Dataset) -> tuple[Dataset, dict[str, Mask]]:
    """Fill the missing values of `old` from `new`, which has the same samples.

    Both must have their methods in columns (see `expand_method_columns`).

    Returns:
        The dataset, with the names and units of `old`, and each property's mask of conflicts.
    """
    numbers, texts, added = dict(old.numbers), dict(old.texts), dict(new.texts)
    differing, matcher = {}, _ColumnMatcher(old, new)
    for new_name, column in new.numbers.items():
        name = matcher.match_property(new_name)
        methods = added.pop(get_method_header(new_name), None)
        if matcher.match_label(name) in texts:
            added[name] = column.format_cells()
        elif name in numbers:
            existing = numbers[name].mask_impossible(name)
            column = column.match_unit(name, existing)
            numbers[name] = existing.fill_from(column, np.isnan(existing.values))
            if existing.role == "property":
                differing[name] = existing.find_differences(column)
        else:
            numbers[name] = column
        if methods:
            added[get_method_header(name)] = methods
    for name, cells in added.items():
        _fill_text_column(matcher.match_label(name), cells, numbers, texts)
    return old.copy_with(numbers=numbers, texts=texts), differing


class _ColumnMatcher:
    """A lookup from the column names of `new` to those of `old`."""

    def __init__(self, old: Dataset, new: Dataset) -> None:
        self._old, self._new = old, new
        self._old_index, self._new_index = PropertyIndex(old.numbers), PropertyIndex(new.numbers)
        numeric_labels = (name for name, column in old.numbers.items() if column.role != "property")
        self._label_index = HeaderIndex([*old.texts, *numeric_labels])

    def match_property(self, name: str) -> str:
        """Match a property. Names that one dataset distinguishes, as by unit, stay distinct."""
        match = self._old_index.find(name)
        if match is None or match == name:
            return name
        is_taken = match in self._new.numbers or self._new_index.find(match) != name
        has_other_unit = split_header(name)[1] != self._old.numbers[match].unit
        return name if is_taken and has_other_unit else match

    def match_label(self, name: str) -> str:
        """Match a label column: `Site` matches `site`, unless one dataset has both."""
        match = self._label_index.find(name)
        is_taken = match in self._new.texts or match in self._new.numbers
        return name if match is None or is_taken else match


def _fill_text_column(
    name: str, cells: list[str], numbers: dict[str, Column], texts: Columns
) -> None:
    existing = texts.get(name, [""] * len(cells))
    if (column := numbers.pop(name, None)) is not None:
        existing = column.format_cells()
        if column.role == "property" and any(existing):
            raise InputError("not_numeric", f"Column {name!r} has values, and must hold numbers.")
    texts[name] = [old_cell or new_cell for old_cell, new_cell in zip(existing, cells, strict=True)]
