"""Results for SENAITE's "2-Dimensional-CSV" import, which supports neither quoting nor units."""

import re
from collections.abc import Iterable, Iterator, Mapping

import polars as pl

from soilcal.core.errors import InputError
from soilcal.formats.writers.export_filter import SHARED_ID, ExportFilter
from soilcal.formats.writers.result_table import ResultTable, escape_formula_column

# SENAITE splits lines at every comma, and stops at `end`. A spreadsheet would open a first quote.
INVALID_ID_PATTERN = r'[,\p{Cc}\p{Zl}\p{Zp}]|^\s*("|(end)?\s*$)'
BAD_ID = "SENAITE cannot read an id that holds a comma, starts with a quote, or is 'end'."
DUPLICATE_ID = "SENAITE takes one result per id, and another instrument's result came first."


def write_senaite(
    tables: Iterable[ResultTable],
    export_filter: ExportFilter,
    keywords: Mapping[str, str] | None = None,
) -> Iterator[bytes]:
    """Write the import file. `keywords` maps properties to SENAITE analysis services."""
    names = [(keywords or {}).get(analyte.name, analyte.name) for analyte in export_filter.analytes]
    header = [re.sub(r"[^\w-]+", "_", name).strip("_-") for name in names]
    if len(set(header) - {"", "end"}) < len(header):
        raise InputError(
            "bad_keywords", f"Each property needs a distinct SENAITE keyword; got {header}."
        )
    blocks = []
    for table in filter_for_senaite(tables, export_filter):
        values = (
            pl.lit(table.predictions[column_analyte.name]["reported"])
            for column_analyte in export_filter.analytes
        )
        # The import drops each row's last cell.
        lines = pl.concat_str(
            escape_formula_column(pl.col("id")), *values, pl.lit("\n"), separator=","
        )
        blocks.append(table.samples.select(lines.str.join("")).item().encode())
    export_filter.check_any_written("SENAITE")
    yield f",{','.join(header)},end\n".encode()
    yield from blocks
    yield f"end{',' * (len(header) + 1)}\n".encode()


def filter_for_senaite(
    tables: Iterable[ResultTable], export_filter: ExportFilter
) -> Iterator[ResultTable]:
    """Yield the samples whose values are all exportable, because SENAITE may read a blank as 0."""
    written_ids = pl.Series(dtype=pl.String)
    for table in tables:
        reasons = export_filter.find_exclusion_reasons(table)
        is_layered = pl.col("id").is_in(list(export_filter.shared_ids.layered))
        layered = table.samples.select(pl.when(is_layered).then(pl.lit(SHARED_ID))).to_series()
        reason = _find_sample_exclusions(
            table.samples["id"], [*reasons.values(), layered], written_ids
        )
        export_filter.record_exclusions(table, dict.fromkeys(reasons, reason))
        exportable = table.select_rows(reason.is_null())
        written_ids.append(exportable.samples["id"])
        yield exportable


def _find_sample_exclusions(
    ids: pl.Series, value_reasons: Iterable[pl.Series], written_ids: pl.Series
) -> pl.Series:
    sample = pl.lit(ids)
    bad_id = pl.when(sample.str.contains(INVALID_ID_PATTERN)).then(pl.lit(BAD_ID))
    reason = pl.coalesce(*map(pl.lit, value_reasons), bad_id)
    exportable_id = pl.when(reason.is_null()).then(sample)
    repeated = exportable_id.is_in(written_ids.implode()) | ~exportable_id.is_first_distinct()
    return pl.select(reason.fill_null(pl.when(repeated).then(pl.lit(DUPLICATE_ID)))).to_series()
