"""A laboratory's table of values for samples that were predicted earlier."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from soilcal.core.dataset import Column
from soilcal.core.errors import InputError
from soilcal.core.results import Reason
from soilcal.core.units import find_property
from soilcal.datasets.averaging import group_rows_by_id
from soilcal.datasets.sample_naming import make_sample_names
from soilcal.formats.identity import merge_keys
from soilcal.formats.scans import format_names, make_warnings
from soilcal.formats.tables.headers import find_header
from soilcal.formats.tables.metadata.sample_keys import (
    SampleKey,
    find_key_columns,
    read_sample_keys,
)
from soilcal.formats.tables.sample_columns import parse_sample_columns
from soilcal.formats.tables.table import Table

MAX_NAME_LENGTH = 255
MAX_PROPERTIES = 100
BATCH_HEADERS = ("batch_id", "batch")
BATCH_ID = re.compile(r"[0-9a-f]{20}")


class Measurement(NamedTuple):
    name: str
    value: float
    below_limit: bool
    unit: str | None
    above_limit: bool = False
    method: str | None = None


@dataclass(frozen=True)
class LabReport:
    """Laboratory values by sample. `batches`, `keys` and each column align with `ids`."""

    ids: list[str]
    batches: list[str | None]
    columns: dict[str, Column]
    warnings: list[Reason]
    keys: list[SampleKey]


def find_batch_column(table: Table) -> str | None:
    """Find the column of soilcal batch ids. A laboratory's own `Batch` column does not match."""
    headers = filter(None, (find_header(name, table.columns) for name in BATCH_HEADERS))
    return next((name for name in headers if any(map(BATCH_ID.match, table.columns[name]))), None)


def read_lab_report(
    table: Table,
    id_column: str,
    batch_column: str | None,
    units: Mapping[str, str],
    methods: Mapping[str, str],
) -> LabReport:
    """Parse `table` into values by sample. A header such as `SOC (%)` also gives a unit.

    Raises:
        InputError: If it has no numeric property, or `units` or `methods` names an unknown one.
    """
    columns = dict(table.columns)
    ids = columns.pop(id_column)
    batch_ids = columns.pop(batch_column) if batch_column in columns else [""] * len(ids)
    keys = read_sample_keys(columns, len(ids))
    labels = [
        f"{sample_id} of batch {batch}" if batch else sample_id
        for sample_id, batch in zip(ids, batch_ids, strict=True)
    ]
    rows = group_rows_by_id(make_sample_names(labels, [""] * len(ids), keys))
    for header in find_key_columns(list(columns)):
        columns.pop(header, None)
    ignored_names = [name for name in columns if find_header(name, BATCH_HEADERS)]
    parsed = parse_sample_columns(
        {
            column_name: cells
            for column_name, cells in columns.items()
            if column_name not in ignored_names
        },
        rows,
        units,
    )
    properties = {
        name: column for name, column in parsed.numbers.items() if column.role == "property"
    }
    _validate_properties(properties, table)
    for declared_name in (*units, *methods):
        if (name := find_property(declared_name, properties)) is None:
            detail = (
                f"A unit or method is given for {declared_name!r}. "
                f"The table's properties are: {format_names(properties)}."
            )
            raise InputError("unknown_target", detail)
        if declared_name in methods:
            properties[name] = properties[name].model_copy(
                update={"method": methods[declared_name]}
            )
    ignored_names += [*parsed.texts, *(name for name in parsed.numbers if name not in properties)]
    ignored_names = [name for name in ignored_names if any(columns.get(name, ()))]
    ignored = make_warnings(
        "columns_ignored", "Columns that are not numeric properties", ignored_names
    )
    return LabReport(
        ids=[ids[row_indices[0]] for row_indices in rows.values()],
        batches=[batch_ids[row_indices[0]] or None for row_indices in rows.values()],
        columns=properties,
        warnings=[*table.warnings, *parsed.warnings, *ignored],
        keys=[merge_keys([keys[row] for row in sample_rows]) for sample_rows in rows.values()],
    )


def _validate_properties(properties: Mapping[str, Column], table: Table) -> None:
    if not properties:
        detail = "The table needs an id column and numeric values."
        raise InputError("no_values", f"{detail} It has: {format_names(table.columns)}.")
    if len(properties) > MAX_PROPERTIES:
        raise InputError(
            "too_many_columns",
            f"The table has {len(properties)} properties; the limit is {MAX_PROPERTIES}.",
        )
    if max(map(len, properties)) > MAX_NAME_LENGTH:
        raise InputError("bad_name", f"A property name exceeds {MAX_NAME_LENGTH} characters.")
