"""Conversion of laboratory values in JSON to the `Table` that a file reader returns."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StrictFloat

from soilcal.core.errors import InputError, LimitError
from soilcal.datasets.lab_report import MAX_PROPERTIES
from soilcal.formats.tables.headers import normalize_header
from soilcal.formats.tables.table import Table

MAX_VALUE_ROWS = 20_000

Name = Annotated[str, Field(min_length=1, max_length=255)]


class ValueRow(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    id: Name
    values: dict[Name, StrictFloat | Name | None] = Field(
        description='A number, or text such as "<0.1".', examples=[{"SOC": 1.8}]
    )


def rows_to_table(rows: Sequence[ValueRow]) -> Table:
    """Convert `rows` to a table, with a column for each property and for each subclass field."""
    names = dict.fromkeys(name for row in rows for name in row.values)
    if len(names) > MAX_PROPERTIES:
        raise LimitError("too_many_columns", f"values allows up to {MAX_PROPERTIES} properties.")
    fields = [name for name in type(rows[0]).model_fields if name not in ValueRow.model_fields]
    if reserved := [name for name in names if normalize_header(name) in ("sample id", *fields)]:
        detail = f"{reserved[0]!r} must be a field of the row, not a key of values."
        raise InputError("invalid_request", detail)
    columns = {"sample_id": [row.id for row in rows]}
    columns |= {name: [_format_cell(getattr(row, name)) for row in rows] for name in fields}
    columns |= {name: [_format_cell(row.values.get(name)) for row in rows] for name in names}
    return Table(columns, [])


def _format_cell(value: object) -> str:
    return "" if value is None else str(value).strip()
