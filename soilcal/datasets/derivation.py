"""Derivation of a dataset from others by merging, filtering, excluding and correcting."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from pydantic import Field

from soilcal.core.dataset import Column, Dataset
from soilcal.core.errors import InputError
from soilcal.core.results import Reason
from soilcal.core.units import PropertyIndex, split_header
from soilcal.core.valid_ranges import find_impossible_values
from soilcal.datasets.lab_methods import collapse_method_columns, expand_method_columns
from soilcal.datasets.merging import merge_datasets
from soilcal.datasets.options import ValueOptions
from soilcal.datasets.references import apply_units_and_methods
from soilcal.datasets.samples import (
    Cell,
    Condition,
    find_column,
    format_condition,
    match_conditions,
)
from soilcal.datasets.unit_labels import validate_unit_label
from soilcal.formats.limits import Limits
from soilcal.formats.scans import format_names
from soilcal.formats.tables.cells import parse_numbers

MAX_CORRECTED_SAMPLES = 5000


class DatasetEdits(ValueOptions, allow_inf_nan=False):
    """Edits applied after merging. Corrections are applied before `where`."""

    where: dict[str, Condition] = Field(
        default={},
        max_length=100,
        description="Keeps the samples that meet every condition.",
        examples=[{"site": ["north", "south"], "depth": {"max": 30}}],
    )
    exclude: list[str] = Field(default=[], description="Ids of samples to exclude.")
    corrections: dict[str, dict[str, Cell | None]] = Field(
        default={},
        max_length=MAX_CORRECTED_SAMPLES,
        description="New values by sample id and column; null removes a value.",
        examples=[{"S12": {"SOC": 1.8}}],
    )
    reason: str | None = Field(
        default=None, max_length=1000, description="Required with `exclude` and `corrections`."
    )


class Correction(NamedTuple):
    sample: str
    column: str
    before: str
    after: str

    def __str__(self) -> str:
        return (
            f"{self.column} of {self.sample} from {self.before or 'none'} to {self.after or 'none'}"
        )


class DerivedDataset(NamedTuple):
    dataset: Dataset
    warnings: list[Reason]
    corrections: list[Correction]


def derive_from_parents(
    parents: Mapping[str, Dataset], edits: DatasetEdits, limits: Limits | None = None
) -> DerivedDataset:
    """Merge `parents` and apply `edits`.

    The keys of `parents` appear in the lineage, and in the suffixes of conflicting ids.

    Raises:
        InputError: If an edit is invalid, the parents are incompatible, or no sample remains.
    """
    if (edits.exclude or edits.corrections) and not (edits.reason or "").strip():
        raise InputError("reason_required", "`reason` is required with `exclude` or `corrections`.")
    parents = _apply_declarations(parents, edits)
    dataset, *other_parents = parents.values()
    warnings: list[Reason] = []
    if other_parents:
        dataset, warnings = merge_datasets(parents, edits.mix_methods, limits or Limits())
    rows = {sample: row for row, sample in enumerate(dataset.ids)}
    for field, samples in (("exclude", edits.exclude), ("corrections", edits.corrections)):
        if unknown := [sample for sample in samples if sample not in rows]:
            detail = f"`{field}` names samples that the dataset lacks: {format_names(unknown)}."
            raise InputError("unknown_sample", detail)
    dataset, corrections = _apply_corrections(dataset, rows, edits.corrections)
    is_retained = match_conditions(dataset, edits.where)
    match_count = int(is_retained.sum())
    is_retained[[rows[sample] for sample in edits.exclude]] = False
    if not is_retained.any():
        raise InputError(
            "no_samples_left", "No sample remains after `where` and `exclude`. Relax them."
        )
    if not is_retained.all():
        dataset = dataset.select_rows(np.flatnonzero(is_retained))
    dataset = collapse_method_columns(expand_method_columns(dataset), mix_methods=True)
    lineage_entry = _format_lineage_entry(parents, edits, match_count, corrections)
    return DerivedDataset(
        dataset.copy_with(lineage=[*dataset.lineage, lineage_entry]), warnings, corrections
    )


def _apply_declarations(parents: Mapping[str, Dataset], edits: DatasetEdits) -> dict[str, Dataset]:
    """Apply `edits.units`, which convert or label, and `edits.methods`, which only label."""
    indices = {parent: PropertyIndex(dataset.numbers) for parent, dataset in parents.items()}
    units: dict[str, dict[str, str]] = {parent: {} for parent in parents}
    methods: dict[str, dict[str, str]] = {parent: {} for parent in parents}
    for name in dict.fromkeys([*edits.units, *edits.methods]):
        matches = {parent: match for parent in parents if (match := indices[parent].find(name))}
        if not matches:
            next(iter(parents.values())).resolve_column_name(name)
        columns = {parent: parents[parent].numbers[match] for parent, match in matches.items()}
        if name in edits.units:
            validate_unit_label(name, edits.units[name], columns)
        for parent, match in matches.items():
            if name in edits.units:
                units[parent][match] = edits.units[name]
            if name in edits.methods and not columns[parent].method:
                methods[parent][match] = edits.methods[name]
    return {
        parent: apply_units_and_methods(dataset, units[parent], methods[parent])
        for parent, dataset in parents.items()
    }


def _apply_corrections(
    dataset: Dataset, rows: dict[str, int], corrections: Mapping[str, Mapping[str, Cell | None]]
) -> tuple[Dataset, list[Correction]]:
    by_column: dict[str, dict[int, str]] = {}
    for sample, cells in corrections.items():
        for name, cell in cells.items():
            text = (
                repr(cell).removesuffix(".0") if isinstance(cell, float) else (cell or "").strip()
            )
            by_column.setdefault(name, {})[rows[sample]] = text
    numbers, texts, applied = dict(dataset.numbers), dict(dataset.texts), []
    for requested_name, changes in by_column.items():
        name = find_column(dataset, requested_name) or dataset.resolve_column_name(requested_name)
        if name in texts:
            before = texts[name]
            after = texts[name] = [changes.get(row, cell) for row, cell in enumerate(before)]
        else:
            before = numbers[name].format_cells()
            numbers[name] = _replace_cells(
                numbers[name], name, split_header(requested_name)[1], changes, dataset.ids
            )
            after = numbers[name].format_cells()
        applied += [
            Correction(dataset.ids[row], name, before[row], after[row])
            for row in changes
            if before[row] != after[row]
        ]
    return dataset.copy_with(numbers=numbers, texts=texts), applied


def _replace_cells(
    column: Column, name: str, unit: str | None, cells: dict[int, str], ids: list[str]
) -> Column:
    rows = range(len(ids))
    numbers = parse_numbers([cells.get(row, "") for row in rows], name)
    replacement = Column(
        values=numbers.values,
        below_limit=numbers.below_limit,
        above_limit=numbers.above_limit,
        unit=unit,
    )
    is_changed = np.isin(rows, list(cells))
    column = column.fill_from(replacement.to_unit(name, column.unit), is_changed)
    is_invalid = numbers.unreadable
    if column.role == "property":
        is_invalid = is_invalid | (
            is_changed & find_impossible_values(column.values, name, column.unit)
        )
    for row in np.flatnonzero(is_invalid)[:1].tolist():
        detail = f"`corrections` gives {ids[row]!r} {cells[row][:20]!r}, which {name!r} cannot be."
        raise InputError("impossible_value", detail)
    return column


def _format_lineage_entry(
    parents: Mapping[str, Dataset],
    edits: DatasetEdits,
    match_count: int,
    corrections: list[Correction],
) -> str:
    sizes = [f"{name} ({len(dataset.ids)} samples)" for name, dataset in parents.items()]
    parts = [("Merged " if len(sizes) > 1 else "From ") + ", ".join(sizes)]
    if edits.where:
        conditions = (
            f"{name} is {format_condition(condition)[:200]}"
            for name, condition in edits.where.items()
        )
        parts.append(f"kept the {match_count} where {' and '.join(conditions)}")
    if edits.exclude:
        parts.append(f"left out {format_names(dict.fromkeys(edits.exclude))}")
    if corrections:
        parts.append(f"corrected {format_names(map(str, corrections))}")
    declarations = [*edits.units.items(), *edits.methods.items()]
    parts += (
        [f"stated {format_names(f'{name} as {text}' for name, text in declarations)}"]
        if declarations
        else []
    )
    return "; ".join(parts) + "." + (f" Reason: {edits.reason.strip()}" if edits.reason else "")
