"""Import of a laboratory report: changes are computed first, then written in one transaction."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import batched
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy import bindparam, delete, insert, select
from sqlalchemy.orm import Session

from models_store.access import audit
from models_store.access.keys import Identity
from models_store.errors import ConflictError
from models_store.lab_values.matching import (
    MAX_IDS_PER_QUERY,
    ChunkMatch,
    MatchScope,
    match_batches,
    match_run,
)
from models_store.lab_values.queries import get_blocks
from models_store.store import Store
from models_store.tables.base import JsonObject, get_utc_now
from models_store.tables.batches import Batch
from models_store.tables.lab_values import LabValueBlock
from models_store.tables.runs import RunPrediction
from soilcal.core.errors import InputError
from soilcal.core.results import Reason
from soilcal.core.units import find_property
from soilcal.core.valid_ranges import find_implausible_values
from soilcal.datasets.lab_report import LabReport
from soilcal.formats.scans import format_names, make_warnings
from soilcal.quality.value_pairs import (
    PAIR_DTYPE,
    PropertySpec,
    build_pairs,
    format_lab_values,
    unpack_pairs,
)

BLOCK_KEY_COLUMNS = ("source", "chunk", "name")
# Above this many corrections, the audit log gets one entry per block instead of per sample.
MAX_AUDIT_ENTRIES = 500
WARNING_MESSAGES = {
    "impossible_value": "Physically impossible values were not stored",
    "implausible_value": "Values far outside the calibrated range are stored, but not monitored",
    "not_a_target": "Properties that the model does not predict are stored only for datasets",
}

BlockTimestamps = dict[tuple[str, int, str], datetime]


class LabValueImportResult(BaseModel):
    samples: int = Field(description="The number of samples that matched a result.")
    added: int = Field(description="The number of new values.")
    unchanged: int = Field(description="The number of values that were already stored.")
    replaced: int = Field(description="The number of values that were overwritten.")
    unmatched: list[str] = Field(description="Ids without a result. They are not stored.")
    warnings: list[Reason]


class Correction(NamedTuple):
    """The old and new values of one property in one chunk, by sample id."""

    match: ChunkMatch
    name: str
    before: JsonObject
    after: JsonObject


def import_lab_report(
    store: Store,
    report: LabReport,
    scope: MatchScope,
    caller: Identity,
    replace: bool = False,
    reason: str | None = None,
) -> LabValueImportResult:
    """Store, atomically, the physically possible values of `report` that match a stored result.

    Args:
        scope: Which results the sample ids are matched against.
        replace: Whether to overwrite stored values that differ.
        reason: Recorded in the audit log with each correction.

    Raises:
        InputError: If no id matches, an id is ambiguous, or no value is usable.
        ConflictError: If a stored value differs and `replace` is false.
    """
    with store.read() as session:
        other_clients: dict[str, str] = {}
        if scope.run:
            matches = list(match_run(session, store.blobs, report, scope, caller))
        else:
            matches, other_clients = match_batches(session, report, scope, caller)
        if not matches:
            raise _make_no_match_error(report, scope, caller, other_clients)
        changes = BlockChanges(session, report, matches, replace)
    with store.write() as session:
        if _lock_sources(session, matches) != changes.timestamps:
            changes = BlockChanges(session, report, matches, replace)
        changes.write(session, caller, reason)
    matched = {index for match in matches for index in match.report_indices}
    message = (
        f"Skipped ids that only {_format_clients(other_clients)} has. Give `client` or `batch`"
    )
    client_warnings = make_warnings("other_client", message, list(other_clients))
    return LabValueImportResult(
        samples=len(matched),
        **{name: changes.counts[name] for name in ("added", "unchanged", "replaced")},
        unmatched=[sample_id for index, sample_id in enumerate(report.ids) if index not in matched],
        warnings=report.warnings + changes.warnings + client_warnings,
    )


class BlockChanges:
    """The changes that a report makes to the stored blocks, as of `timestamps`."""

    def __init__(
        self, session: Session, report: LabReport, matches: Sequence[ChunkMatch], replace: bool
    ) -> None:
        self.report, self.replace = report, replace
        self.blocks: list[JsonObject] = []
        self.corrections: list[Correction] = []
        self.counts: Counter[str] = Counter()
        self.timestamps: BlockTimestamps = {}
        self._warning_items: dict[str, dict[str, None]] = defaultdict(dict)
        for match in matches:
            source, chunk = match.origin["source"], match.origin["chunk"]
            stored_blocks = {block.name: block for block in get_blocks(session, source, chunk)}
            self.timestamps |= {
                (source, chunk, name): block.posted_at for name, block in stored_blocks.items()
            }
            self._add_match(match, stored_blocks)
        if not self.counts.total():
            causes = (warning.message for warning in report.warnings + self.warnings)
            detail = " ".join(["None of the matched samples has a usable value.", *causes])
            raise InputError("no_values", detail)

    @property
    def warnings(self) -> list[Reason]:
        return [
            warning
            for code, message in WARNING_MESSAGES.items()
            for warning in make_warnings(code, message, [*self._warning_items[code]])
        ]

    def _add_match(self, match: ChunkMatch, stored_blocks: dict[str, LabValueBlock]) -> None:
        targets, seen_names = match.version.description["targets"], set()
        for header, column in self.report.columns.items():
            name = find_property(header, targets) or find_property(header, stored_blocks) or header
            if name in seen_names:
                raise InputError(
                    "conflicting_references", f"Two columns give {name!r}. Remove one."
                )
            seen_names.add(name)
            target, stored_block = targets.get(name, {}), stored_blocks.get(name)
            spec = PropertySpec(
                name,
                target.get("unit") or (stored_block and stored_block.unit) or column.unit,
                target.get("method") or (stored_block and stored_block.method) or column.method,
                target.get("range"),
            )
            pairs, impossible = build_pairs(
                column.select_rows(np.array(match.report_indices)), spec
            )
            pairs["row"] = match.rows
            if target:
                pairs["predicted"], pairs["lower"], pairs["upper"] = match.predictions[name].T
            ids = np.array([self.report.ids[index] for index in match.report_indices], dtype=object)
            self._add_warning_items("impossible_value", name, ids[impossible], pairs[impossible])
            usable = ~(impossible | np.isnan(pairs["observed"]))
            if spec.calibrated_range:
                flagged = usable & find_implausible_values(pairs["observed"], spec.calibrated_range)
                self._add_warning_items("implausible_value", name, ids[flagged], pairs[flagged])
            elif usable.any():
                self._warning_items["not_a_target"][name] = None
            self._merge_block(match, spec, stored_block, ids[usable], pairs[usable])

    def _add_warning_items(self, code: str, name: str, ids: np.ndarray, pairs: np.ndarray) -> None:
        cells = zip(ids, format_lab_values(pairs), strict=True)
        self._warning_items[code] |= {
            f"{sample_id} ({name} {value})": None for sample_id, value in cells
        }

    def _merge_block(
        self,
        match: ChunkMatch,
        spec: PropertySpec,
        block: LabValueBlock | None,
        ids: np.ndarray,
        new_pairs: np.ndarray,
    ) -> None:
        name = spec.name
        old_pairs, old_ids = (
            (unpack_pairs(block.packed), block.ids) if block else (np.empty(0, PAIR_DTYPE), [])
        )
        _, old_indices, new_indices = np.intersect1d(
            old_pairs["row"], new_pairs["row"], True, return_indices=True
        )
        fields = ["side", "observed"]
        differs = old_pairs[old_indices][fields] != new_pairs[new_indices][fields]
        if differs.any():
            before, after = (
                dict(zip(ids[new_indices[differs]], format_lab_values(pairs), strict=True))
                for pairs in (old_pairs[old_indices[differs]], new_pairs[new_indices[differs]])
            )
            if not self.replace:
                sample_id = next(iter(before))
                raise ConflictError(
                    "conflicting_references",
                    f"Sample {sample_id!r} already has {before[sample_id]} for {name!r}, not "
                    f"{after[sample_id]}. To correct it, send the values again with replace=true.",
                )
            self.corrections.append(Correction(match, name, before, after))
        added, replaced = len(new_pairs) - len(new_indices), int(differs.sum())
        self.counts.update(added=added, replaced=replaced, unchanged=len(new_indices) - replaced)
        if added or replaced:
            pairs, merged_ids = np.concatenate([new_pairs, old_pairs]), [*ids, *old_ids]
            unique_indices = np.unique(pairs["row"], return_index=True)[1]
            block_columns = {
                "name": name,
                "unit": spec.unit,
                "method": spec.method,
                "packed": pairs[unique_indices].tobytes(),
                "ids": [merged_ids[index] for index in unique_indices],
            }
            self.blocks.append(match.origin | block_columns)

    def write(self, session: Session, caller: Identity, reason: str | None) -> None:
        table = LabValueBlock.__table__
        post_columns = {"key_id": caller.key_id, "posted_at": get_utc_now()}
        keys = [tuple(block[column] for column in BLOCK_KEY_COLUMNS) for block in self.blocks]
        if stale := [
            dict(zip(BLOCK_KEY_COLUMNS, key, strict=True)) for key in keys if key in self.timestamps
        ]:
            conditions = (table.c[column] == bindparam(column) for column in BLOCK_KEY_COLUMNS)
            session.connection().execute(delete(LabValueBlock).where(*conditions), stale)
        if self.blocks:
            rows = [block | post_columns for block in self.blocks]
            session.connection().execute(insert(LabValueBlock), rows)
        for subject, (match, _, before, after) in self._iter_audit_entries():
            source = {kind: match.origin[kind] for kind in ("batch", "run") if match.origin[kind]}
            entry: JsonObject = {"before": before, "after": after | source, "reason": reason}
            entry |= {"model": match.version.model, "version": match.version.number}
            audit.record_entry(session, caller, "lab_value_corrected", subject, **entry)

    def _iter_audit_entries(self) -> Iterator[tuple[str, Correction]]:
        """Yield one entry per sample, or one per block if there are over `MAX_AUDIT_ENTRIES`."""
        for correction in self.corrections:
            if self.counts["replaced"] > MAX_AUDIT_ENTRIES:
                yield correction.name, correction
                continue
            match, name, before, after = correction
            for sample_id, old_value in before.items():
                yield (
                    sample_id,
                    Correction(match, name, {name: old_value}, {name: after[sample_id]}),
                )


def _lock_sources(session: Session, matches: Sequence[ChunkMatch]) -> BlockTimestamps:
    """Lock the matched sources against other imports and deletion, and return block timestamps."""
    chunks = {(match.origin["source"], match.origin["chunk"]) for match in matches}
    table = Batch if matches[0].origin["batch"] else RunPrediction
    block = LabValueBlock
    timestamps: BlockTimestamps = {}
    all_source_ids = sorted({source for source, _ in chunks})
    for source_ids in batched(all_source_ids, MAX_IDS_PER_QUERY, strict=False):
        sources = select(table.id).where(table.id.in_(source_ids)).order_by(table.id)
        if len(session.scalars(sources.with_for_update(key_share=True)).all()) < len(source_ids):
            detail = "Some of these results were deleted during the import. Send the values again."
            raise ConflictError("results_deleted", detail)
        query = select(block.source, block.chunk, block.name, block.posted_at)
        rows = session.execute(query.where(block.source.in_(source_ids)))
        timestamps |= {row[:3]: row[3] for row in rows if row[:2] in chunks}
    return timestamps


def _format_clients(other_clients: dict[str, str]) -> str:
    return f"the client {format_names(map(repr, sorted(set(other_clients.values()))), 3)}"


def _make_no_match_error(
    report: LabReport, scope: MatchScope, caller: Identity, other_clients: dict[str, str]
) -> InputError:
    model_phrase = f" by the model {scope.model!r}" if scope.model else ""
    detail = f"has any of these ids: {format_names(report.ids, 3)}."
    if other_clients:
        detail = (
            f"No result of {scope.client or caller.client!r}{model_phrase} {detail} Results of "
            f"{_format_clients(other_clients)} do. To use those, give `client` or `batch`."
        )
    else:
        advice = "Check id_column, and `batch` or `run` if you gave one."
        detail = f"No result{model_phrase} {detail} {advice}"
    return InputError("no_matching_ids", detail)
