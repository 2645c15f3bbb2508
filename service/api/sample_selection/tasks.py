"""Subprocess tasks that select samples for laboratory analysis."""

import numpy as np
from sqlalchemy.orm import Session

from models_store.lab_values.queries import get_blocks
from models_store.quality.check_soils import get_check_soil_ids
from models_store.registry import model_registry
from models_store.registry.datasets import load_dataset
from models_store.results.filters import get_chunk_results
from models_store.settings import Settings
from models_store.store import Store, get_cached_store
from models_store.tables.batches import BatchChunk
from service.api.sample_selection.schemas import (
    DatasetSelection,
    DatasetSelectionQuery,
    ResultSelection,
    ResultSelectionQuery,
    SelectedSample,
)
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats
from soilcal.core.units import find_property
from soilcal.formats.identity import group_samples
from soilcal.formats.scans import format_names
from soilcal.formats.tables.metadata.details import read_detail_keys
from soilcal.formats.tables.metadata.sample_keys import SampleKey, format_key_cells
from soilcal.methods.sampling.lab_selection import (
    find_analysed_rows,
    select_lab_samples,
)
from soilcal.model.calibration import Calibration
from soilcal.prediction.batch import SampleChunk
from soilcal.quality.active_learning import (
    SCAN_FAULT_CODES,
    compute_domain_scores,
    select_informative_rows,
)
from soilcal.quality.value_pairs import unpack_pairs

MAX_CANDIDATES = 20_000


def select_from_dataset(
    settings: Settings, dataset_id: str, query: DatasetSelectionQuery
) -> DatasetSelection:
    dataset = load_dataset(get_cached_store(settings), dataset_id)
    rows = select_lab_samples(dataset, query.count, query.method, query.seed, query.target).tolist()
    analysed = int(find_analysed_rows(dataset, query.target).sum())
    return DatasetSelection(ids=[dataset.ids[row] for row in rows], rows=rows, analysed=analysed)


def select_from_results(
    settings: Settings, model: str, ref: str, query: ResultSelectionQuery
) -> ResultSelection:
    store = get_cached_store(settings)
    with store.read() as session:
        version = model_registry.resolve_version(session, model, ref)
        query.check_batches_exist(session)
        units = version.units
        if not (
            target := find_property(query.target, units) if query.target else next(iter(units))
        ):
            detail = f"target is {query.target!r}, but the version predicts {format_names(units)}."
            raise InputError("unknown_target", detail)
        calibration = store.blobs.load_record(version.blob, Calibration)
        candidates = CandidatePool(store, session, calibration, target)
        for chunk in session.scalars(query.select_chunks(model)).all():
            if len(candidates.scans) < MAX_CANDIDATES:
                candidates.add_chunk(chunk)
    return candidates.select_samples(query.count)


class CandidatePool:
    """Stored samples eligible for selection, each represented by its newest valid scan."""

    def __init__(self, store: Store, session: Session, calibration: Calibration, target: str):
        self.store, self.session = store, session
        self.calibration, self.target = calibration, target
        self.scans: list[tuple[SelectedSample, Floats, SampleKey]] = []
        self.analysed_samples: list[tuple[tuple[str, str], SampleKey]] = []

    def add_chunk(self, chunk_row: BatchChunk) -> None:
        chunk = self.store.blobs.load_record(chunk_row.blob, SampleChunk)
        scores = compute_domain_scores(self.calibration, self.target, chunk.spectra)
        results = get_chunk_results(self.session, chunk_row, chunk.positions)
        batch = results[0].batch_row
        check_soils = get_check_soil_ids(self.session, batch.client)
        keys = read_detail_keys(chunk.details.root)
        for block in get_blocks(self.session, chunk_row.batch, chunk_row.number):
            if find_property(block.name, [self.target]):
                rows = unpack_pairs(block.packed)["row"].tolist()
                self.analysed_samples += [((batch.client, chunk.ids[i]), keys[i]) for i in rows]
        for row in results:
            status = row.result["status"]
            codes = {reason["code"] for reason in row.result["reasons"]}
            if status == "invalid" or codes & SCAN_FAULT_CODES or row.sample_id in check_soils:
                continue
            sample = SelectedSample(
                id=row.sample_id,
                batch=batch.id,
                batch_name=batch.name,
                client=batch.client,
                instrument=row.instrument,
                time=batch.created_at,
                status=status,
                details=format_key_cells(keys[row.row]),
            )
            self.scans.append((sample, scores[row.row], keys[row.row]))

    def group_scans(self) -> list[tuple[SelectedSample, Floats, bool]]:
        """Return (newest scan, scores, whether it is analysed) for each sample."""
        entries = [((sample.client, sample.id), key) for sample, _, key in self.scans]
        entries += self.analysed_samples
        samples = group_samples([name for name, _ in entries], [key for _, key in entries])
        scan_count = len(self.scans)
        return [
            (*self.scans[rows[0]][:2], rows[-1] >= scan_count)
            for rows in samples
            if rows[0] < scan_count
        ]

    def select_samples(self, count: int) -> ResultSelection:
        if not self.scans:
            detail = "No usable stored sample matches the filters. Submit a batch, or widen them."
            raise InputError("too_few_samples", detail)
        samples, scores, is_analysed = zip(*self.group_scans(), strict=True)
        analysed_mask = np.array(is_analysed)
        rows = select_informative_rows(
            self.calibration, self.target, np.array(scores), analysed_mask, count
        )
        return ResultSelection(
            target=self.target,
            considered=len(samples),
            analysed=int(analysed_mask.sum()),
            samples=[samples[row] for row in rows],
        )
