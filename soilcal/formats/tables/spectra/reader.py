"""Detection of the layout and id column of a table of spectra."""

from collections.abc import Iterator
from dataclasses import replace

from soilcal.core.errors import InputError
from soilcal.core.results import Reason
from soilcal.formats.limits import UploadCounter
from soilcal.formats.scans import ReadOptions, Scans, make_warnings, stack_blocks
from soilcal.formats.tables.cells import resolve_decimal_marks
from soilcal.formats.tables.headers import EAST_HEADER, NORTH_HEADER, match_headers
from soilcal.formats.tables.id_columns import (
    clear_placeholder_ids,
    find_named_id_column,
    infer_id_column,
)
from soilcal.formats.tables.sources.sheet import Sheet, open_sheet
from soilcal.formats.tables.spectra import veris_export
from soilcal.formats.tables.spectra.bands import is_band_like
from soilcal.formats.tables.spectra.block import Block
from soilcal.formats.tables.spectra.by_column import (
    find_band_row,
    find_column_bands,
    is_axis_in_column,
    merge_axis_pairs,
    move_axis_first,
    read_column_layout,
    skip_preamble,
)
from soilcal.formats.tables.spectra.by_row import merge_index_header, read_row_layout
from soilcal.formats.tables.spectra.long_table import detect_long_layout, read_long_layout
from soilcal.formats.unpack import Upload


def read_spectra_table(upload: Upload, options: ReadOptions, counter: UploadCounter) -> Scans:
    """Read the scans of a table. A scan without an id gets an empty one."""
    with open_sheet(upload, counter.limits, options.sheet) as sheet:
        blocks = read_blocks(sheet, counter, options)
        block = next(blocks)
        block.to_spectra(options)  # Fail before reading the remaining blocks.
        block.values = stack_blocks(block.merge_blocks(blocks), len(block.bands.columns))
    if veris_export.is_field_spectra(block.columns):
        veris_export.mask_no_data(block.values)
    warnings, id_header, ids = sheet.warnings + block.warnings, None, block.ids
    has_id_header = False
    if ids is None:
        has_id_header = bool(id_header := find_named_id_column(block.columns, options.id_column))
        if id_header is None and (id_header := infer_id_column(block.columns)):
            message = (
                f"Column {id_header!r} was used as the id column. Set id_column to change that."
            )
            warnings.append(Reason(code="id_column_assumed", message=message))
        ids = block.columns.pop(id_header) if id_header else [""] * len(block.values)
    ids = clear_placeholder_ids(ids)
    ragged = [ids[row] or f"row {row + 1}" for row in block.ragged]
    warnings += make_warnings(
        "ragged_row", "Rows with too many or too few cells have no spectrum", ragged
    )
    summary = "Numeric headers in another style than the bands' were not read as bands"
    # Coordinates come in pairs, and their headers may include an EPSG code.
    east, north = (
        match_headers(EAST_HEADER, block.columns),
        match_headers(NORTH_HEADER, block.columns),
    )
    other_headers = [
        name for name in block.columns if not (east and north and name in east + north)
    ]
    warnings += make_warnings("bands_ignored", summary, list(filter(is_band_like, other_headers)))
    if block.bands.ignored:
        message = f"A second set of {len(block.bands.ignored)} bands was left out."
        warnings.append(Reason(code="bands_ignored", message=message))
    columns = {
        name: cells
        for name, cells in block.columns.items()
        if any(cells) or not name.startswith("column ")
    }
    return Scans(
        ids=ids,
        spectra=block.to_spectra(options),
        columns=resolve_decimal_marks(columns, block.decimal_marks),
        warnings=warnings,
        id_column=id_header,
        ids_assumed=any(ids) and not has_id_header,
        sheets=list(sheet.sheets),
    )


def read_blocks(
    sheet: Sheet, counter: UploadCounter, options: ReadOptions | None = None
) -> Iterator[Block]:
    """Detect the layout and yield its blocks: several if samples are in rows, otherwise one."""
    options = options or ReadOptions()
    sheet = merge_index_header(skip_preamble(sheet))
    if layout := detect_long_layout(sheet, options):
        yield read_long_layout(sheet, layout, counter)
        return
    sheet, quantity = merge_axis_pairs(move_axis_first(sheet))
    start, row_bands = find_band_row(sheet)
    column_bands = find_column_bands(tuple(map(sheet.get_first_cell, sheet.head)))
    if column_bands and is_axis_in_column(sheet, column_bands):
        block = read_column_layout(sheet, column_bands.columns[0], options.signal, counter)
        yield replace(block, quantity=quantity or block.quantity)
    elif row_bands:
        yield from read_row_layout(sheet, start, row_bands, counter)
    else:
        raise InputError(
            "no_bands",
            "No spectra were found. A table needs band positions in nm, µm or cm-1, such as 350 "
            "or X350, as its headers or as its first column, and values beside them.",
        )
