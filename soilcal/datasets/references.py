"""Joining a table of laboratory values to a dataset."""

from collections.abc import Mapping

import numpy as np

from soilcal.core.dataset import SAME_SOIL_COLUMN, Dataset
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Mask
from soilcal.core.results import Reason
from soilcal.core.units import PropertyIndex
from soilcal.core.valid_ranges import is_too_high_for_unit
from soilcal.datasets.averaging import group_rows_by_id
from soilcal.datasets.joining import fill_missing_values
from soilcal.datasets.lab_methods import (
    collapse_method_columns,
    expand_method_columns,
    get_single_method,
    resolve_column_names,
)
from soilcal.datasets.options import DatasetOptions, ValueOptions
from soilcal.datasets.sample_matching import match_reference_rows
from soilcal.formats.ids import match_id_spelling, propose_grouping
from soilcal.formats.scans import Columns, format_names, make_warnings
from soilcal.formats.tables.headers import ID_HEADER, HeaderIndex, find_header, match_headers
from soilcal.formats.tables.id_columns import find_label_columns, find_leading_integer_column
from soilcal.formats.tables.sample_columns import parse_sample_columns
from soilcal.formats.tables.table import Table


def add_references(
    dataset: Dataset, table: Table, options: ValueOptions, id_column: str | None = None
) -> tuple[Dataset, list[Reason]]:
    """Join the values of `table` to `dataset` by id. They fill missing values only.

    Raises:
        InputError: If no id matches, or a value conflicts with an existing one.
    """
    header, keys = _select_join_keys(dataset, table, id_column)
    if not (isinstance(options, DatasetOptions) and options.id_column):
        _check_unambiguous_join(dataset, header, table.columns[header], keys)
    table_ids = match_id_spelling(table.columns[header], keys)
    rows = group_rows_by_id(table_ids)
    matched = {key for key in keys if key and key in rows}
    if not matched:
        id_field = "reference_id_column" if isinstance(options, DatasetOptions) else "id_column"
        advice = f"Set {id_field} to the column of ids."
        if proposal := propose_grouping(dataset.ids):
            advice = f"{proposal} That is an option of the spectra's upload."
        raise InputError(
            "no_matching_ids",
            f"No id in the table's column {header!r} ({format_names(rows, 3)}) matches a "
            f"spectrum ({format_names(dataset.ids, 3)}). {advice}",
        )
    cells = {name: column for name, column in table.columns.items() if name != header}
    rows_by_sample, match_warnings = match_reference_rows(dataset, keys, table_ids, cells)
    parsed = parse_sample_columns(cells, rows_by_sample, options.units)
    joined, differing = join_values(
        dataset, dataset.copy_with(numbers=parsed.numbers, texts=parsed.texts), options
    )
    for name, mask in differing.items():
        for row in np.flatnonzero(mask)[:1]:
            raise InputError(
                "conflicting_references",
                f"Sample {dataset.ids[row]!r} has {joined.numbers[name].format_cells()[row]} for "
                f"{name!r}, and the table gives another value. Correct one, or rename the table's "
                "column.",
            )
    unmatched_ids = [sample or "(no id)" for sample in rows if sample not in matched]
    value_counts = sum(~np.isnan(column.values) for column in joined.properties.values())
    counts = np.broadcast_to(value_counts, len(keys)).tolist()
    ids_without_values = [
        sample
        for sample, count in zip(rows_by_sample, counts, strict=True)
        if not rows_by_sample[sample] and not count
    ]
    return joined, [
        *table.warnings,
        *parsed.warnings,
        *match_warnings,
        *make_warnings(
            "references_without_spectra", "Reference rows that match no spectrum", unmatched_ids
        ),
        *make_warnings(
            "spectra_without_references", "Spectra that have no reference value", ids_without_values
        ),
    ]


def join_values(
    dataset: Dataset, new: Dataset, options: ValueOptions
) -> tuple[Dataset, dict[str, Mask]]:
    """Fill `dataset` from `new`, which `options` describes. Methods default to the dataset's."""
    index = PropertyIndex(dataset.numbers)
    inherited = {
        name: method
        for name in new.numbers
        if (old_name := index.find(name)) and (method := get_single_method(dataset, old_name))
    }
    old_units = _split_declarations(options.units, new)[1]
    methods, old_methods = _split_declarations(options.methods, new)
    old = expand_method_columns(apply_units_and_methods(dataset, old_units, {}), old_methods)
    joined, differing = fill_missing_values(old, expand_method_columns(new, inherited | methods))
    return collapse_method_columns(joined, options.mix_methods, [dataset]), differing


def _split_declarations(
    declarations: Mapping[str, str], new: Dataset
) -> tuple[dict[str, str], dict[str, str]]:
    """Split `declarations` into those for columns of `new`, by column name, and the rest."""
    index = PropertyIndex(new.numbers)
    names = {declared_name: index.find(declared_name) for declared_name in declarations}
    new_declarations = {
        name: declarations[declared_name] for declared_name, name in names.items() if name
    }
    return new_declarations, {
        declared_name: declarations[declared_name]
        for declared_name, name in names.items()
        if not name
    }


def apply_units_and_methods(
    dataset: Dataset, units: Mapping[str, str], methods: Mapping[str, str]
) -> Dataset:
    """Set the `units` and `methods` of columns. Values in another unit are converted."""
    numbers = dict(dataset.numbers)
    for name, unit in resolve_column_names(dataset, units).items():
        if not numbers[name].unit and is_too_high_for_unit(numbers[name].values, name, unit):
            detail = f"Many values of {name!r} are too high to be in {unit}. Check `units`."
            raise InputError("unit_doubtful", detail)
        numbers[name] = numbers[name].to_unit(name, unit)
    dataset = dataset.copy_with(numbers=numbers)
    return collapse_method_columns(expand_method_columns(dataset, methods), mix_methods=True)


def find_shared_id_column(
    columns: Columns, table: Table, id_column: str | None
) -> tuple[str, str] | None:
    """Find a shared id column, and return its header in `columns` and `table`."""
    labels, numbered = find_label_columns(table.columns), find_leading_integer_column(table.columns)
    column_index, table_index = HeaderIndex(columns), HeaderIndex(table.columns)
    for header in (
        [id_column] if id_column else [*match_headers(ID_HEADER, labels), *labels, *numbered]
    ):
        column_header, table_header = column_index.find(header), table_index.find(header)
        if column_header and table_header:
            cells = [cell for cell in table.columns[table_header] if cell]
            is_identifier = (
                id_column
                or match_headers(ID_HEADER, [table_header])
                or len(set(cells)) == len(cells)
            )
            if is_identifier and not set(cells).isdisjoint(columns[column_header]):
                return column_header, table_header
    return None


def _select_join_keys(
    dataset: Dataset, table: Table, id_column: str | None
) -> tuple[str, list[str]]:
    """Return the header of the table's join column, and each sample's join key."""
    soils = dataset.texts.get(SAME_SOIL_COLUMN, dataset.ids)
    header = table.resolve_id_column([*dataset.ids, *soils], id_column, dataset.id_column)
    table_ids, pairs = set(table.columns[header]), zip(dataset.ids, soils, strict=True)
    # A run's overlapping sites share `same_soil` too, but not their values.
    keys = [
        soil if sample not in table_ids and sample.startswith(f"{soil}@") else sample
        for sample, soil in pairs
    ]
    table_index = HeaderIndex(table.columns)
    names = [name for name in [*dataset.numbers, *dataset.texts] if table_index.find(name)]
    labels = {name: dataset.get_labels(name) for name in names}
    # A shared column is more reliable than ids, which may match by chance.
    shared_id_columns = find_shared_id_column(labels, table, header)
    if (
        not shared_id_columns
        and not id_column
        and set(keys).isdisjoint(match_id_spelling([*table_ids], keys))
    ):
        shared_id_columns = find_shared_id_column(labels, table, None)
    return (
        (shared_id_columns[1], labels[shared_id_columns[0]])
        if shared_id_columns
        else (header, keys)
    )


def _check_unambiguous_join(
    dataset: Dataset, header: str, cells: list[str], keys: list[str]
) -> None:
    """Raise `InputError` if a second id column of the spectra matches the table equally well."""
    columns = [*dataset.numbers, *dataset.texts]
    if not dataset.id_column or find_header(header, [dataset.id_column, *columns]):
        return

    def match_labels(labels: list[str]) -> set[tuple[int, str]]:
        table_ids = set(match_id_spelling(cells, labels)) - {""}
        return {(row, label) for row, label in enumerate(labels) if label in table_ids}

    joined = match_labels(keys)
    for name in match_headers(ID_HEADER, columns):
        alternative = match_labels(dataset.get_labels(name))
        if joined and len(alternative) >= len(joined) and not joined <= alternative:
            raise InputError(
                "ambiguous_id_column",
                f"The table's {header!r} fits both {dataset.id_column!r} and {name!r} of the "
                "spectra. Rename it to the header of the intended column.",
            )
