"""Subprocess tasks that import laboratory values and add them to a dataset."""

from collections.abc import Iterator

import numpy as np
from sqlalchemy.orm import Session

from models_store.access.keys import Identity
from models_store.db.queries import get_or_raise
from models_store.lab_values.importing import LabValueImportResult, import_lab_report
from models_store.lab_values.matching import MAX_IDS_PER_QUERY, MatchScope, select_results_in_scope
from models_store.lab_values.queries import build_has_values_filter, get_chunk_values
from models_store.quality.check_soils import get_check_soil_ids
from models_store.registry.datasets import SavedDataset, load_dataset, save_dataset
from models_store.results.filters import ResultFilter, get_chunk_results
from models_store.settings import Settings
from models_store.store import Store, get_cached_store
from models_store.tables.batches import Batch, SampleResult
from models_store.tables.registry import Model, Version
from service.api.core.value_rows import rows_to_table
from service.api.lab_values.schemas import (
    DatasetExtensionRequest,
    LabImportOptions,
    LabValuesRequest,
)
from soilcal.datasets.extension import NewSample, extend_dataset
from soilcal.datasets.lab_report import Measurement, find_batch_column, read_lab_report
from soilcal.formats.tables.metadata.details import read_detail_keys
from soilcal.formats.tables.table import read_table
from soilcal.formats.unpack import Upload
from soilcal.prediction.batch import SampleChunk


def import_json(settings: Settings, caller: Identity, body: bytes) -> LabValueImportResult:
    request = LabValuesRequest.model_validate_json(body)
    store, table = get_cached_store(settings), rows_to_table(request.samples)
    report = read_lab_report(table, "sample_id", "batch", request.units, request.methods)
    return import_lab_report(store, report, request, caller, request.replace, request.reason)


def import_file(
    settings: Settings,
    caller: Identity,
    options: LabImportOptions,
    file: Upload,
    id_column: str | None,
    sheet: str | None,
) -> LabValueImportResult:
    store, table = get_cached_store(settings), read_table(file, settings.limits, sheet)
    id_column = table.find_id_column(id_column) or table.resolve_id_column(
        _get_latest_sample_ids(store, options, caller), None
    )
    batch_column = find_batch_column(table)
    report = read_lab_report(table, id_column, batch_column, options.units, options.methods)
    return import_lab_report(store, report, options, caller, options.replace, options.reason)


def _get_latest_sample_ids(store: Store, scope: MatchScope, caller: Identity) -> list[str]:
    query = select_results_in_scope(scope, caller, SampleResult.sample_id)
    query = query.where(Batch.id == scope.batch) if scope.batch else query
    query = query.order_by(Batch.created_at.desc()).limit(MAX_IDS_PER_QUERY)
    with store.read() as session:
        return list(session.scalars(query))


def add_analysed_samples(
    settings: Settings, dataset_id: str, request: DatasetExtensionRequest
) -> SavedDataset:
    """Save a copy of the dataset with the stored samples that have laboratory values added."""
    store = get_cached_store(settings)
    dataset = load_dataset(store, dataset_id)
    with store.read() as session:
        samples = _iter_analysed_samples(store, session, request)
        extended = extend_dataset(
            dataset, samples, settings.limits, request.mix_methods, request.include_implausible
        )
    return save_dataset(store.blobs, *extended)


def _iter_analysed_samples(
    store: Store, session: Session, request: DatasetExtensionRequest
) -> Iterator[NewSample]:
    get_or_raise(session, Model, request.model)
    result_filter = ResultFilter(batch=request.batches)
    result_filter.check_batches_exist(session)
    query = result_filter.select_chunks(request.model).where(build_has_values_filter())
    for chunk_row in session.scalars(query).all():
        chunk = store.blobs.load_record(chunk_row.blob, SampleChunk)
        check_soils = get_check_soil_ids(session, session.get_one(Batch, chunk_row.batch).client)
        targets = get_or_raise(session, Version, chunk_row.version_id).description["targets"]
        calibrated_ranges = {name: target["range"] for name, target in targets.items()}
        values = get_chunk_values(session, chunk_row.batch, chunk_row.number)
        positions = [chunk.positions[row] for row in values]
        for result in get_chunk_results(session, chunk_row, positions):
            if result.result["status"] != "invalid" and result.sample_id not in check_soils:
                lab_values = values[result.row].items()
                yield NewSample(
                    id=result.sample_id,
                    batch=chunk_row.batch,
                    spectrum=chunk.spectra.select_rows(np.array([result.row])),
                    values=[Measurement(name, **vars(value)) for name, value in lab_values],
                    metadata=result.details.get("metadata", {}),
                    instrument=chunk_row.instrument,
                    key=read_detail_keys([result.details])[0],
                    calibrated_ranges=calibrated_ranges,
                )
