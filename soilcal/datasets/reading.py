"""Reading a dataset from files."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from soilcal.core.dataset import Dataset
from soilcal.core.errors import InputError
from soilcal.core.results import Reason
from soilcal.core.units import find_property
from soilcal.datasets.assembly import assemble_dataset
from soilcal.datasets.lab_methods import collapse_method_columns, expand_method_columns
from soilcal.datasets.options import DatasetOptions
from soilcal.datasets.references import add_references, find_shared_id_column
from soilcal.formats.ids import is_row_number
from soilcal.formats.limits import Limits
from soilcal.formats.reading import read_scans
from soilcal.formats.scans import Columns, Scans
from soilcal.formats.tables.headers import find_header
from soilcal.formats.tables.metadata.coordinates import (
    add_wgs84_columns,
    has_coordinates,
    make_crs_warnings,
)
from soilcal.formats.tables.table import Table, read_table
from soilcal.formats.unpack import Upload, is_hidden

Source = Upload | str | PathLike[str]


def read_dataset(
    files: Sequence[Source],
    references: Source | None,
    options: DatasetOptions,
    limits: Limits | None = None,
) -> tuple[Dataset, list[Reason]]:
    """Read spectra and laboratory values into a dataset with one spectrum per sample.

    Args:
        files: Files, archives or directories of spectra.
        references: A table of laboratory values to join by id, if any.
        options: How to read and join them.
        limits: Size limits; the defaults if None.

    Returns:
        The dataset, and warnings about what was assumed or skipped.

    Raises:
        InputError: If the files are unusable or exceed `limits`.
    """
    scans = read_scans(collect_uploads(files), options, limits or Limits())
    return build_dataset(scans, references, options, limits)


def build_dataset(
    scans: Sequence[Scans],
    references: Source | None,
    options: DatasetOptions,
    limits: Limits | None = None,
) -> tuple[Dataset, list[Reason]]:
    """Build a dataset as `read_dataset` does, from scans that are already read."""
    limits = limits or Limits()
    table = (
        read_table(as_upload(references), limits, options.reference_sheet) if references else None
    )
    if table:
        scans = [_infer_ids(part, table, options.reference_id_column) for part in scans]
        table = georeference_table(table, options.crs)
    sources: Sequence[Scans | Table] = [*scans, table] if table else scans
    check_crs_is_used(options.crs, [source.columns for source in sources])
    dataset, warnings = assemble_dataset(
        [georeference_scans(file_scans, options.crs) for file_scans in scans], options, limits
    )
    inline_methods = {
        property_name: method
        for property_name, method in options.methods.items()
        if not table or find_property(property_name, dataset.numbers)
    }
    dataset = collapse_method_columns(
        expand_method_columns(dataset, inline_methods), options.mix_methods
    )
    if not table:
        for name in options.units:
            dataset.resolve_column_name(name)
        return dataset, warnings
    # `id_column` may be meant for the spectra alone.
    id_column = options.reference_id_column or find_header(options.id_column or "", table.columns)
    dataset, join_warnings = add_references(dataset, table, options, id_column)
    return dataset, warnings + join_warnings


def georeference_scans(scans: Scans, crs: str | None) -> Scans:
    """Add WGS84 coordinates, or a warning if they need a `crs`."""
    columns = add_wgs84_columns(scans.columns, crs)
    return scans.model_copy(update={"columns": columns}).add_warnings(make_crs_warnings(columns))


def georeference_table(table: Table, crs: str | None) -> Table:
    """Add WGS84 coordinates to a reference table, or a warning if they need a `crs`."""
    columns = add_wgs84_columns(table.columns, crs)
    return replace(table, columns=columns, warnings=table.warnings + make_crs_warnings(columns))


def check_crs_is_used(crs: str | None, tables: Sequence[Columns]) -> None:
    if crs is not None and not any(map(has_coordinates, tables)):
        raise InputError(
            "coordinates_required",
            f"crs is {crs!r}, but no table has columns named x and y, or easting and northing. "
            "Rename the coordinate columns, or omit crs.",
        )


def _infer_ids(scans: Scans, table: Table, id_column: str | None) -> Scans:
    """Take ids from a column shared with `table`, if `scans` has only row numbers."""
    if not all(map(is_row_number, scans.ids)):
        return scans
    if (headers := find_shared_id_column(scans.columns, table, id_column)) is None:
        return scans
    columns = dict(scans.columns)
    ids = [cell or number for cell, number in zip(columns.pop(headers[0]), scans.ids, strict=True)]
    warnings = [warning for warning in scans.warnings if warning.code != "ids_assumed"]
    return scans.model_copy(
        update={"ids": ids, "columns": columns, "id_column": headers[0], "warnings": warnings}
    )


def as_upload(source: Source) -> Upload:
    return source if isinstance(source, Upload) else Upload(str(source), Path(source))


def collect_uploads(sources: Sequence[Source]) -> list[Upload]:
    """Convert `sources` to uploads. A directory expands to its files, except hidden ones."""
    uploads = []
    for upload in map(as_upload, sources):
        if not upload.path.is_dir():
            uploads.append(upload)
            continue
        for path in sorted(upload.path.rglob("*")):
            if path.is_file() and not is_hidden(path.relative_to(upload.path)):
                uploads.append(as_upload(path))
    return uploads
