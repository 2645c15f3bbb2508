"""Selection of a request's new samples by their idempotency keys."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from models_store.results.sample_receipts import NewReceipt, StoredReceipt, find_receipts
from models_store.store import Store
from service.api.batches.schemas import BatchRequest, SkippedSample
from service.api.core.fingerprints import compute_fingerprint
from soilcal.core.results import Reason
from soilcal.formats.scans import make_warnings
from soilcal.formats.tables.metadata.details import KEYS_FIELD
from soilcal.prediction.batch import SampleChunk

KEY_REUSED_CODE = "idempotency_key_reused"


@dataclass
class SampleSelection:
    """Which samples of a request to store. `duplicates` and `conflicts` map an index to a key."""

    new_indices: list[int] = field(default_factory=list)
    duplicates: dict[int, str] = field(default_factory=dict)
    conflicts: dict[int, str] = field(default_factory=dict)
    stored_receipts: dict[str, StoredReceipt] = field(default_factory=dict)
    new_fingerprints: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    new_positions: dict[str, int] = field(default_factory=dict)

    def record_positions(self, chunks: Iterable[SampleChunk]) -> Iterator[SampleChunk]:
        """Yield `chunks`, and record the position of the first result that has each key."""
        for chunk in chunks:
            for position, details in zip(chunk.positions, chunk.details.root, strict=True):
                for key in details.get(KEYS_FIELD, ()):
                    self.new_positions.setdefault(key, position)
            yield chunk

    def build_receipts(self) -> list[NewReceipt]:
        return [
            NewReceipt(key, self.new_positions[key], " ".join(sorted(fingerprints)))
            for key, fingerprints in self.new_fingerprints.items()
        ]

    def make_conflict_warnings(self) -> list[Reason]:
        message = "Samples were not stored, because their keys are in use for other content"
        return make_warnings(KEY_REUSED_CODE, message, list(dict.fromkeys(self.conflicts.values())))

    def get_existing_job(self) -> str:
        """Return a job that has one of the duplicates, preferring one that is unfinished."""
        receipts = (self.stored_receipts[key] for key in reversed(self.duplicates.values()))
        return min(receipts, key=lambda receipt: receipt.is_ready).job

    def describe_skipped(
        self, keys_by_index: dict[int, str], batch_id: str, job_id: str
    ) -> Iterator[SkippedSample]:
        """Locate each key: in an earlier batch, or else in the request's own, `batch_id`."""
        for index, key in keys_by_index.items():
            receipt = self.stored_receipts.get(key) or StoredReceipt(
                key, self.new_positions[key], "", batch_id, job_id, is_ready=False
            )
            yield SkippedSample(
                index=index,
                idempotency_key=key,
                batch=receipt.batch,
                position=receipt.position,
                job=receipt.job,
                stored=receipt.is_ready,
            )


def select_new_samples(
    store: Store, client: str, request: BatchRequest, instruments: list[str | None]
) -> SampleSelection:
    """Sort the samples of `request` into new ones, duplicates and conflicts.

    Repeat scans with one id may share a key within the request that first uses it.
    """
    keys = {sample.idempotency_key for sample in request.samples if sample.idempotency_key}
    with store.read() as session:
        stored_receipts = {receipt.key: receipt for receipt in find_receipts(session, client, keys)}
    selection = SampleSelection(stored_receipts=stored_receipts)
    fingerprints = {key: set(row.fingerprints.split()) for key, row in stored_receipts.items()}
    # The version is left out, since an alias may move between two attempts.
    request_fingerprint = compute_fingerprint([request.model, request.signal, request.wavelengths])
    ids_by_new_key: dict[str, str] = {}
    for index, (sample, instrument) in enumerate(zip(request.samples, instruments, strict=True)):
        if not (key := sample.idempotency_key):
            selection.new_indices.append(index)
            continue
        fingerprint = compute_fingerprint(
            [request_fingerprint, sample.id, sample.spectrum, instrument, sample.get_details()]
        )
        if fingerprint in (fingerprints.get(key) or selection.new_fingerprints[key]):
            selection.duplicates[index] = key
        elif key in stored_receipts or ids_by_new_key.setdefault(key, sample.id) != sample.id:
            selection.conflicts[index] = key
        else:
            selection.new_indices.append(index)
            selection.new_fingerprints[key].add(fingerprint)
    return selection
