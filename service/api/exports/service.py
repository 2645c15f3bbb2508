"""Batch exports: result files, the list of held-back samples, and the printable report."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from pydantic_core import to_json
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from models_store.access.keys import Identity
from models_store.db.queries import get_or_raise
from models_store.quality.control_charts import CheckScan
from models_store.results.batches import (
    get_batch_analytes,
    get_export_columns,
    iter_result_pages,
    iter_result_tables,
)
from models_store.results.predictions import get_visible_or_raise
from models_store.store import Store
from models_store.tables.batches import Batch, SampleResult
from models_store.tables.control import ControlSnapshot
from service.api.batches.schemas import BatchResource
from service.api.batches.service import build_batch_resources
from service.api.core.pagination import Page, Paginator
from service.api.exports.schemas import ExportFormat, ExportSelection, FormatOptions, LimsFormat
from soilcal.core.errors import InputError, LimitError
from soilcal.formats.writers.export_filter import ExportFilter, HeldBackSample
from soilcal.formats.writers.modus import ModusEvent, filter_for_modus, write_modus
from soilcal.formats.writers.result_table import Analyte
from soilcal.formats.writers.senaite import filter_for_senaite, write_senaite
from soilcal.formats.writers.shared_ids import SharedIds, find_shared_ids
from soilcal.formats.writers.tables import TABLE_WRITERS
from soilcal.report.batch import ControlSummary, render_batch_report

MAX_REPORT_VALUES = 20_000
LIMS_FILTERS = {"modus": filter_for_modus, "senaite": filter_for_senaite}


class BatchExport(NamedTuple):
    blocks: Iterator[bytes]
    file_stem: str
    held_back_ids: list[str]


def export_results(
    store: Store, caller: Identity, selection: ExportSelection, options: FormatOptions
) -> BatchExport:
    """Start writing the batch in `options.format`. Results are read as blocks are consumed.

    Raises:
        InputError: If a property is unknown, or a MODUS or SENAITE file would have no samples.
    """
    batch, export_filter = _load_export_filter(store, caller, selection, options.format)
    analytes = export_filter.analytes
    tables = iter_result_tables(store, batch, analytes)
    match options.format:
        case "json":
            blocks = _write_json(store, batch)
        case "csv" | "geojson":
            blocks = TABLE_WRITERS[options.format](tables, analytes, get_export_columns(batch))
        case "modus":
            event_code = batch.name or batch.id
            event = ModusEvent(event_code, options.lab_name, batch.created_at, options.collected)
            blocks = write_modus(tables, export_filter, event)
        case "senaite":
            keywords = _parse_keywords(options.keywords, analytes)
            blocks = write_senaite(tables, export_filter, keywords)
    # The MODUS and SENAITE writers filter every sample before they yield their first block.
    blocks = chain([next(blocks)], blocks)
    held_back_ids = export_filter.held_back["id"].to_list()
    return BatchExport(blocks, _build_file_stem(batch, options.format), held_back_ids)


def _write_json(store: Store, batch: Batch) -> Iterator[bytes]:
    """Stream the results as JSON, concatenating the stored text without parsing it."""
    envelope = {
        "batch": batch.id,
        "model": batch.model_version.model,
        "version": batch.model_version.number,
        "warnings": batch.overview["warnings"],
    }
    yield to_json(envelope)[:-1] + b',"results":['
    for page_index, rows in enumerate(iter_result_pages(store, batch)):
        results = [
            result if details == "{}" else f"{result[:-1]},{details[1:]}"
            for result, details in rows
        ]
        yield b"," * bool(page_index) + ",".join(results).encode()
    yield b"]}"


def list_held_back_samples(
    paginator: Paginator, caller: Identity, selection: ExportSelection, lims_format: LimsFormat
) -> Page[HeldBackSample]:
    store, limit, offset = paginator.state.store, paginator.limit, paginator.offset
    batch, export_filter = _load_export_filter(store, caller, selection, lims_format)
    tables = iter_result_tables(store, batch, export_filter.analytes)
    # Consuming the generator fills `export_filter.held_back`.
    for _ in LIMS_FILTERS[lims_format](tables, export_filter):
        pass
    held_back = export_filter.held_back
    items = [HeldBackSample(**row) for row in held_back.slice(offset, limit).to_dicts()]
    return Page(items=items, total=len(held_back), limit=limit, offset=offset)


def render_report(
    store: Store, caller: Identity, batch_id: str, lab_name: str | None
) -> tuple[str, str]:
    """Return the HTML of the printable report, and its file name without the extension.

    Raises:
        LimitError: If the batch has more than `MAX_REPORT_VALUES` values.
    """
    with store.read() as session:
        batch = get_visible_or_raise(session, Batch, batch_id, caller)
        (resource,) = build_batch_resources(session, [batch])
        analytes = get_batch_analytes(session, batch)
        snapshot = get_or_raise(session, ControlSnapshot, batch.id)
        control = ControlSummary(
            sample_ids=snapshot.sample_ids,
            day_scans=[CheckScan.model_validate(document) for document in snapshot.scans],
            standing_signals=resource.standing_signals,
            addenda=resource.addenda,
        )
    if (value_count := resource.samples * len(analytes)) > MAX_REPORT_VALUES:
        detail = f"The batch has {value_count:,} values, and a report allows {MAX_REPORT_VALUES:,}."
        raise LimitError("too_many_values", f"{detail} Download it as CSV.")
    title, header = batch.name or batch.id, _build_report_header(resource, lab_name)
    tables = iter_result_tables(store, batch, analytes)
    html = render_batch_report(title, header, tables, analytes, batch.coverage, control)
    return html, _build_file_stem(batch, "report")


def _build_report_header(batch: BatchResource, lab_name: str | None) -> dict[str, object]:
    """Return the report's header lines by label. Lines with the value None are not printed."""
    counts = (f"{count:,} {status}" for status, count in batch.statuses.items() if count)
    versions = (
        f"{source.version} for {source.instrument}" if source.instrument else str(source.version)
        for source in batch.sources
    )
    return {
        "Laboratory": lab_name,
        "Batch": batch.id,
        "Received": f"{batch.created_at:%Y-%m-%d %H:%M} UTC, from {batch.client}",
        "Samples": f"{batch.samples:,}: {', '.join(counts)}",
        "Model": batch.model,
        "Version": ", ".join(versions),
        "Instrument": ", ".join(source.instrument or "not named" for source in batch.sources),
    }


def _load_export_filter(
    store: Store, caller: Identity, selection: ExportSelection, export_format: ExportFormat
) -> tuple[Batch, ExportFilter]:
    """Load the selected batch, and build the filter that decides which values are exported."""
    with store.read() as session:
        batch = get_visible_or_raise(session, Batch, selection.batch_id, caller)
        analytes = get_batch_analytes(session, batch)
        check_soils = get_or_raise(session, ControlSnapshot, batch.id).sample_ids
        is_lims_format = export_format in LIMS_FILTERS
        shared_ids = _load_shared_ids(session, batch) if is_lims_format else SharedIds()
    if names := selection.properties:
        _check_property_names(set(names), analytes, "unknown_target", "Check `property`.")
        analytes = [analyte for analyte in analytes if analyte.name in names]
    return batch, ExportFilter(analytes, ("ok", selection.include), check_soils, shared_ids)


def _load_shared_ids(session: Session, batch: Batch) -> SharedIds:
    ids = select(SampleResult.sample_id).where(SampleResult.batch == batch.id)
    repeated_ids = ids.group_by(SampleResult.sample_id).having(func.count() > 1)
    query = ids.add_columns(SampleResult.details).where(SampleResult.sample_id.in_(repeated_ids))
    rows = session.execute(query.order_by(SampleResult.position)).all()
    return find_shared_ids([row.sample_id for row in rows], [row.details for row in rows])


def _build_file_stem(batch: Batch, export_format: str) -> str:
    name_parts = re.findall(r"[A-Za-z0-9]+", (batch.name or "")[:60].removesuffix(".csv"))
    suffixes = [] if export_format in ("csv", "json", "geojson") else [export_format]
    return "-".join(["batch", *name_parts, batch.id, *suffixes])


def _parse_keywords(text: str, analytes: list[Analyte]) -> dict[str, str]:
    keywords = dict(pair.rpartition(":")[::2] for pair in text.split(",") if pair)
    hint = "Write keywords as PROPERTY:KEYWORD."
    _check_property_names(set(keywords), analytes, "bad_keywords", hint)
    return keywords


def _check_property_names(names: set[str], analytes: list[Analyte], code: str, hint: str) -> None:
    valid_names = [analyte.name for analyte in analytes]
    if unknown_names := names - set(valid_names):
        detail = f"Unknown property {min(unknown_names)!r}; the batch has {', '.join(valid_names)}."
        raise InputError(code, f"{detail} {hint}")
