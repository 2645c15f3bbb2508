"""Matching the sample ids of a laboratory report to stored results."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched
from operator import itemgetter
from typing import Any, NamedTuple, TypedDict

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter
from pydantic_core import from_json
from sqlalchemy import Select, Text, cast, select
from sqlalchemy.orm import Session

from models_store.access.keys import Identity
from models_store.blobs.blob_store import BlobStore
from models_store.fields.runs import list_reading_blobs, list_result_blobs, load_readings
from models_store.fields.sites import get_site_positions
from models_store.quality.check_soils import get_check_soil_ids
from models_store.registry.model_registry import MODEL_PATTERN
from models_store.results.predictions import build_visibility_filter, get_visible_or_raise
from models_store.tables.base import JsonObject
from models_store.tables.batches import Batch, BatchChunk, SampleResult
from models_store.tables.mixins import PredictionMixin
from models_store.tables.registry import Version
from models_store.tables.runs import Run
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats
from soilcal.datasets.lab_report import LabReport
from soilcal.field.sampling.site_names import normalize_site_name
from soilcal.formats.identity import AMBIGUITY_HINT, SampleMatches, match_samples
from soilcal.formats.scans import format_names
from soilcal.formats.tables.metadata.details import read_detail_keys
from soilcal.formats.tables.metadata.sample_keys import Position, SampleKey

# Ids per IN clause. SQLite allows 32,766 bind parameters, and Postgres 65,535.
MAX_IDS_PER_QUERY = 10_000


class MatchScope(BaseModel):
    """The stored results that sample ids are matched against."""

    model: str | None = Field(None, pattern=MODEL_PATTERN, description="Match only this model.")
    batch: str | None = Field(None, max_length=64, description="The default for rows.")
    client: str | None = Field(
        None,
        max_length=255,
        description="Whose results to match if no batch is given. Default: yours.",
    )
    run: str | None = Field(None, max_length=64, description="Match its sites or readings.")


class _PartialPrediction(TypedDict):
    value: float | None
    lower: float | None
    upper: float | None
    status: str


class _PartialResult(TypedDict):
    """The fields of a stored result that matching needs. Parsing all takes five times as long."""

    id: str
    predictions: dict[str, _PartialPrediction]


_PARTIAL_RESULTS = TypeAdapter(list[_PartialResult])


class _Candidate(NamedTuple):
    """A stored result whose id is in the report. `details` is JSON."""

    sample_id: str
    batch: str
    chunk: int
    row: int
    position: int
    client: str
    details: str


@dataclass
class ChunkMatch:
    """The rows of one chunk that a report matches. `origin` has `LabValueBlock` columns."""

    origin: JsonObject
    version: Version
    rows: list[int]
    report_indices: list[int]
    """The index in the report of each of `rows`."""
    predictions: dict[str, Floats] = field(default_factory=dict)
    """By target, an array of shape (rows, 3): value, lower and upper bound, or NaN."""

    def load_predictions(self, results: Sequence[_PartialResult]) -> ChunkMatch:
        get_values = itemgetter("value", "lower", "upper")
        for name in self.version.units:
            values = [
                (None,) * 3 if prediction["status"] == "rejected" else get_values(prediction)
                for prediction in (result["predictions"][name] for result in results)
            ]
            self.predictions[name] = np.array(values, dtype=np.float64)
        return self


def select_results_in_scope(scope: MatchScope, caller: Identity, *columns: Any) -> Select[Any]:
    """Build a query for `columns` of the results of `scope.model` that `caller` may read."""
    query = select(*columns).join_from(SampleResult, Batch)
    query = query.where(build_visibility_filter(Batch, caller))
    if scope.model:
        version_ids = select(Version.id).where(Version.model == scope.model)
        return query.where(SampleResult.version_id.in_(version_ids))
    return query


def match_batches(
    session: Session, report: LabReport, scope: MatchScope, caller: Identity
) -> tuple[list[ChunkMatch], dict[str, str]]:
    """Match `report` to batch results.

    Different clients reuse the same sample ids, so another client's results match only if the
    request names that client or a batch.

    Returns:
        The match for each chunk, and the client of each id that only another client has.
    """
    columns = SampleResult.sample_id, SampleResult.batch, SampleResult.chunk, SampleResult.row
    details = cast(SampleResult.details, Text)
    query = select_results_in_scope(
        scope, caller, *columns, SampleResult.position, Batch.client, details
    )
    batches = [batch_id or scope.batch for batch_id in report.batches]
    query_ids = list(zip(report.ids, batches, strict=True))
    results_by_id: dict[str, dict[_Candidate, None]] = defaultdict(dict)
    for query_part in batched(query_ids, MAX_IDS_PER_QUERY, strict=False):
        ids, batch_ids = map(set, zip(*query_part, strict=True))
        conditions = [] if None in batch_ids else [SampleResult.batch.in_(batch_ids)]
        part_query = query.where(*conditions, SampleResult.sample_id.in_(ids))
        for result in map(_Candidate._make, session.connection().execute(part_query).all()):
            results_by_id[result.sample_id][result] = None
    other_clients, client = {}, scope.client or caller.client
    candidates: list[_Candidate] = []
    candidate_ids: list[Hashable] = []
    for sample_id, batch in dict.fromkeys(query_ids):
        stored = results_by_id[sample_id]
        in_scope = [
            row for row in stored if (row.batch == batch if batch else row.client == client)
        ]
        if stored and not in_scope and not batch:
            other_clients[sample_id] = next(iter(stored)).client
        candidates += in_scope
        candidate_ids += [(sample_id, batch)] * len(in_scope)
    keys = read_detail_keys(from_json(f"[{','.join(result.details for result in candidates)}]"))
    matches = match_samples(candidate_ids, keys, query_ids, report.keys)
    _check_any_compatible(report, matches)
    # A check soil recurs in daily batches and its values are unused, so its ambiguity is no error.
    check_soils = get_check_soil_ids(session, client)
    for index in matches.ambiguous:
        if (sample_id := report.ids[index]) not in check_soils:
            batch_ids = {result.batch for result in candidates if result.sample_id == sample_id}
            raise _make_ambiguity_error(sample_id, set() if batches[index] else batch_ids)
    chunks = defaultdict(list)
    for index, indices in matches.rows.items():
        # One batch may hold a soil's scans on several instruments.
        matched = [candidates[i] for i in indices]
        if len(batch_ids := {result.batch for result in matched}) > 1:
            if report.ids[index] in check_soils:
                continue
            raise _make_ambiguity_error(report.ids[index], batch_ids)
        for result in matched:
            chunks[result.batch, result.chunk].append((result.row, result.position, index))
    chunk_matches = [
        _build_chunk_match(session, report, *key, sorted(rows)) for key, rows in chunks.items()
    ]
    return chunk_matches, other_clients


def _check_any_compatible(report: LabReport, matches: SampleMatches) -> None:
    if matches.conflicting and not matches.rows:
        ids = format_names((report.ids[index] for index in matches.conflicting), 3)
        detail = f"The results with these ids have another depth, sampling date or position: {ids}."
        raise InputError("no_matching_ids", detail)


def _make_ambiguity_error(sample_id: str, batch_ids: set[str]) -> InputError:
    if len(batch_ids) > 1:
        detail = f"is in several batches: {format_names(sorted(batch_ids))}. Specify `batch`."
    else:
        detail = f"is the id of several samples. {AMBIGUITY_HINT}."
    return InputError("ambiguous_sample", f"Sample {sample_id!r} {detail}")


def _check_single_values(report: LabReport, rows: list[int], indices: list[int]) -> None:
    """Raise `InputError` if several report rows give the same property for one result."""
    if len(set(rows)) == len(rows):
        return
    for name, column in report.columns.items():
        has_value = ~np.isnan(column.values[indices])
        counts = np.bincount(rows, has_value)[rows]
        if counts.max() > 1:
            raise InputError(
                "conflicting_references",
                f"Sample {report.ids[indices[counts.argmax()]]!r} has several values of {name!r}, "
                "in rows that match one result: with and without its batch, or with a depth, "
                "date or position that the result does not state. Give it once.",
            )


def _build_chunk_match(
    session: Session,
    report: LabReport,
    batch_id: str,
    chunk_number: int,
    samples: list[tuple[int, int, int]],
) -> ChunkMatch:
    rows, positions, report_indices = map(list, zip(*samples, strict=True))
    _check_single_values(report, rows, report_indices)
    chunk_query = select(Batch, BatchChunk).join(BatchChunk)
    batch, chunk = session.execute(chunk_query.filter_by(batch=batch_id, number=chunk_number)).one()
    query = select(cast(SampleResult.result, Text)).filter_by(batch=batch_id)
    query = query.where(SampleResult.position.in_(set(positions))).order_by(SampleResult.row)
    results = _PARTIAL_RESULTS.validate_json(f"[{','.join(session.scalars(query))}]")
    results_by_row = dict(zip(dict.fromkeys(rows), results, strict=True))
    origin = _build_origin(batch, chunk_number, chunk.version_id, chunk.instrument)
    match = ChunkMatch(origin | {"batch": batch_id}, chunk.model_version, rows, report_indices)
    return match.load_predictions([results_by_row[row] for row in rows])


def match_run(
    session: Session, blobs: BlobStore, report: LabReport, scope: MatchScope, caller: Identity
) -> Iterator[ChunkMatch]:
    """Match `report` to each version's latest prediction of the run.

    Predictions by a model that was calibrated on the run's own cores are skipped.
    """
    run = get_visible_or_raise(session, Run, str(scope.run), caller)
    chunk_matches = _match_readings(session, blobs, report, run)
    latest_by_version = {
        prediction.version_id: prediction
        for prediction in reversed(run.predictions)
        if prediction.cores is None
    }
    for prediction in latest_by_version.values():
        if scope.model not in (None, prediction.model_version.model):
            continue
        result_blobs = list_result_blobs(session, prediction.id)
        for chunk_number, (rows, indices) in chunk_matches.items():
            results = _PARTIAL_RESULTS.validate_json(blobs.read_bytes(result_blobs[chunk_number]))
            instrument = run.overview.get("instrument")
            origin = _build_origin(prediction, chunk_number, prediction.version_id, instrument)
            origin |= {"prediction": prediction.id, "run": run.id}
            chunk_match = ChunkMatch(origin, prediction.model_version, rows, indices)
            yield chunk_match.load_predictions([results[row] for row in rows])


def _match_readings(
    session: Session, blobs: BlobStore, report: LabReport, run: Run
) -> dict[int, tuple[list[int], list[int]]]:
    """Return, by chunk number, the matched rows and the report index of each."""
    sites = get_site_positions(run)
    query_ids, query_keys = list(report.ids), list(report.keys)
    for index, name in enumerate(report.ids):
        if site := sites.get(normalize_site_name(name)):
            longitude, latitude, query_ids[index] = site[:3]
            query_keys[index] = query_keys[index]._replace(position=Position(longitude, latitude))
    requested_ids = set(query_ids)
    ids: list[str] = []
    keys: list[SampleKey] = []
    locations: list[tuple[int, int]] = []
    for chunk_number, chunk in enumerate(load_readings(blobs, list_reading_blobs(session, run.id))):
        rows = [row for row, reading_id in enumerate(chunk.ids) if reading_id in requested_ids]
        ids += [chunk.ids[row] for row in rows]
        keys += chunk.read_keys(rows)
        locations += [(chunk_number, row) for row in rows]
    matches = match_samples(ids, keys, query_ids, query_keys)
    _check_any_compatible(report, matches)
    if matches.ambiguous:
        raise _make_ambiguity_error(report.ids[matches.ambiguous[0]], set())
    chunks: dict[int, tuple[list[int], list[int]]] = {}
    for (chunk_number, row), index in sorted(
        (locations[i], index) for index, indices in matches.rows.items() for i in indices
    ):
        rows, report_indices = chunks.setdefault(chunk_number, ([], []))
        rows.append(row)
        report_indices.append(index)
    for rows, report_indices in chunks.values():
        _check_single_values(report, rows, report_indices)
    return chunks


def _build_origin(
    source: PredictionMixin, chunk: int, version_id: str, instrument: str | None
) -> JsonObject:
    return dict.fromkeys(("batch", "prediction", "run")) | {
        "source": source.id,
        "chunk": chunk,
        "version_id": version_id,
        "client": source.client,
        "instrument": instrument,
        "coverage": source.coverage,
        "predicted_at": source.created_at,
    }
