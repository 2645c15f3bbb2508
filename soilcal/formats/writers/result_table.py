"""The table of results that all writers take as input."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import polars as pl
import simdjson

from soilcal.formats.tables.cells import FORMULA, NUMBER
from soilcal.formats.tables.metadata.details import LOCATION_FIELDS

Cell = str | float | None
ORIGIN_SCHEMA = {"model": pl.String, "version": pl.Int64, "instrument": pl.String}
# Each numeric field, the field of its reported text, and the suffix of their column's name.
VALUE_FIELDS = (
    ("value", "reported", ""),
    ("lower", "reported_lower", "_lower"),
    ("upper", "reported_upper", "_upper"),
)
REASONS_DTYPE = pl.List(pl.Struct({"code": pl.String, "message": pl.String}))
PREDICTION_DTYPE = pl.Struct(
    {number: pl.Float64 for number, _, _ in VALUE_FIELDS}
    | {text: pl.String for _, text, _ in VALUE_FIELDS}
    | {"status": pl.String}
)
REPORTABLE_STATUSES = ("ok", "caution")


@dataclass(frozen=True)
class Analyte:
    """A predicted property. `method` is the laboratory method of its reference values."""

    name: str
    unit: str | None = None
    method: str | None = None


@dataclass(frozen=True)
class ResultTable:
    """Consecutive results, as frames and columns of equal height.

    `samples` has id, status, reasons, message, `LOCATION_FIELDS` and `ORIGIN_SCHEMA`. Each of
    `predictions` has the fields of `PREDICTION_DTYPE`, null if the version lacks the property.
    """

    samples: pl.DataFrame
    predictions: dict[str, pl.DataFrame]
    metadata: dict[str, pl.Series]

    @classmethod
    def from_json(
        cls,
        results: bytes,
        analytes: Sequence[Analyte],
        location: Mapping[str, Any] | None = None,
        metadata: Mapping[str, Any] | None = None,
        origin: tuple[str, int] | None = None,
        extrapolated: bool = False,
    ) -> Self:
        """Build a table from a JSON array of results and their `location` and `metadata` columns.

        `origin` is the model and version, for results that have none. A rejected prediction has
        null values unless `extrapolated` is set.
        """
        fields = pl.Struct({analyte.name: PREDICTION_DTYPE for analyte in analytes})
        schema = {"id": pl.String, "status": pl.String, "reasons": REASONS_DTYPE} | ORIGIN_SCHEMA
        parsed = pl.read_json(results, schema=schema | {"predictions": fields})  # type: ignore[arg-type]
        reasons = pl.col("reasons").list
        samples = parsed.select(
            "id",
            "status",
            *ORIGIN_SCHEMA,
            reasons=reasons.eval(pl.element().struct["code"]).list.join("; "),
            message=reasons.eval(pl.element().struct["message"]).list.join(" "),
            **{
                name: _to_float_series((location or {}).get(name, [None] * len(parsed)))
                for name in LOCATION_FIELDS
            },
        )
        if origin:
            samples = samples.with_columns(model=pl.lit(origin[0]), version=pl.lit(origin[1]))
        parts = parsed["predictions"].struct.unnest().get_columns() if analytes else []
        return cls(
            samples,
            {part.name: _prepare_values(part.struct.unnest(), extrapolated) for part in parts},
            {name: _replace_nan(pl.Series(cells)) for name, cells in (metadata or {}).items()},
        )

    def select_rows(self, mask: pl.Series) -> Self:
        return replace(
            self,
            samples=self.samples.filter(mask),
            predictions={name: part.filter(mask) for name, part in self.predictions.items()},
            metadata={name: cells.filter(mask) for name, cells in self.metadata.items()},
        )

    def get_columns(
        self, analytes: Sequence[Analyte], metadata: Sequence[str], *, reported: bool
    ) -> list[pl.Series]:
        """Return the columns of `get_flat_headers`, with values as `reported` or unrounded."""
        samples = self.samples
        columns = [samples["id"], samples["status"]]
        for analyte in analytes:
            part = self.predictions[analyte.name]
            columns += [part[text if reported else number] for number, text, _ in VALUE_FIELDS]
            columns += [self._make_constant_column(analyte.unit), part["status"]]
        columns += [
            samples[name] for name in ("reasons", "message", *LOCATION_FIELDS, *ORIGIN_SCHEMA)
        ]
        return columns + [
            self.metadata.get(name, self._make_constant_column(None)) for name in metadata
        ]

    def to_flat_frame(self, analytes: Sequence[Analyte], metadata: Sequence[str]) -> pl.DataFrame:
        """Return the CSV's columns as a frame, with unrounded values."""
        columns = self.get_columns(analytes, metadata, reported=False)
        return pl.DataFrame(dict(zip(get_flat_headers(analytes, metadata), columns, strict=True)))

    def _make_constant_column(self, text: str | None) -> pl.Series:
        return pl.Series([text], dtype=pl.String).new_from_index(0, len(self.samples))


def count_results(results: bytes) -> tuple[Counter[str], Counter[str]]:
    """Count the statuses and the reason codes in a JSON array of results."""
    parsed: Any = simdjson.Parser().parse(results)
    codes = (code for result in parsed for code in {reason["code"] for reason in result["reasons"]})
    return Counter(result["status"] for result in parsed), Counter(codes)


def _to_float_series(values: Any) -> pl.Series:
    return pl.Series(values, dtype=pl.Float64, strict=False).fill_nan(None)


def _replace_nan(cells: pl.Series) -> pl.Series:
    return cells.fill_nan(None) if cells.dtype.is_float() else cells


def _prepare_values(prediction: pl.DataFrame, extrapolated: bool) -> pl.DataFrame:
    """Null rejected values, and fill the reported text of results that predate reporting rules."""
    reported = [
        pl.coalesce(text, pl.col(number).cast(pl.String)) for number, text, _ in VALUE_FIELDS
    ]
    values, is_reportable = (
        pl.exclude("status"),
        pl.col("status").is_in(REPORTABLE_STATUSES) | extrapolated,
    )
    return prediction.with_columns(reported).with_columns(
        pl.when(is_reportable).then(values).name.keep()
    )


def get_flat_headers(analytes: Sequence[Analyte], metadata: Sequence[str]) -> list[str]:
    """Return the column headers. A user's name that collides gets a trailing underscore."""
    suffixes = [*(suffix for *_, suffix in VALUE_FIELDS), "_unit", "_status"]
    predicted = [analyte.name + suffix for analyte in analytes for suffix in suffixes]
    standard_headers = [
        "sample_id",
        "status",
        *predicted,
        "reasons",
        "message",
        *LOCATION_FIELDS,
        *ORIGIN_SCHEMA,
    ]
    return make_unique_names([*standard_headers, *metadata])


def make_unique_names(requested_names: Iterable[str]) -> list[str]:
    names: dict[str, str] = {}
    for name in requested_names:
        while name.lower() in names:
            name += "_"
        names[name.lower()] = name
    return list(names.values())


def escape_formula_column(cells: pl.Expr) -> pl.Expr:
    """Apply `escape_formula` to a column."""
    formula = cells.str.contains(f"^{FORMULA.pattern}")
    number = cells.str.contains(f"^(?:{NUMBER.pattern})$")
    return pl.when(formula & ~number).then("'" + cells).otherwise(cells).name.keep()


def encode_in_chunks(texts: Iterable[str]) -> Iterator[bytes]:
    """Encode `texts` as UTF-8, in chunks of 256."""
    texts = iter(texts)
    while block := list(islice(texts, 256)):
        yield "".join(block).encode(errors="replace")
