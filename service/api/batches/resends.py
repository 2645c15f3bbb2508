"""Recognition of a resent batch whose first request has no stored fingerprint."""

import hashlib
from collections import Counter
from collections.abc import Iterable

from sqlalchemy import select

from models_store.blobs.blob_store import BlobStore
from models_store.results.batches import SavedBatch
from models_store.store import Store
from models_store.tables.batches import Batch, BatchChunk
from soilcal.prediction.batch import SampleChunk


def is_same_batch(store: Store, model: str, saved_batch: SavedBatch, job_id: str) -> bool:
    """Return whether the job's batch has `model`, and the ids and spectra of `saved_batch`.

    A batch that has failed or been deleted cannot be compared, and counts as the same.
    """
    with store.read() as session:
        if not (batch := session.scalar(select(Batch).where(Batch.job == job_id))):
            return True
        chunk_blobs = session.scalars(
            select(BatchChunk.blob).where(BatchChunk.batch == batch.id)
        ).all()
    stored_digests = _hash_spectra(store.blobs, chunk_blobs)
    resent_digests = _hash_spectra(store.blobs, [chunk.blob for chunk in saved_batch.chunks])
    return (
        (batch.model_version.model, batch.overview["scans"]) == (model, saved_batch.overview.scans)
        and stored_digests.keys() == resent_digests.keys()
        and all(
            stored_digests[sample_id] == resent_digests[sample_id]
            for sample_id in stored_digests
            if stored_digests[sample_id] and resent_digests[sample_id]
        )
    )


def _hash_spectra(blobs: BlobStore, chunk_blobs: Iterable[str]) -> dict[str, bytes | None]:
    """Map each id to its spectrum's digest, or to None if it has several scans.

    Releases differ in which scans they average, so only single scans are comparable.
    """
    digests, scan_counts = {}, Counter[str]()
    for blob in chunk_blobs:
        chunk = blobs.open_mapped(blob, SampleChunk)
        for name, count, spectrum in zip(chunk.ids, chunk.scans, chunk.spectra.values, strict=True):
            digests[name] = hashlib.sha256(spectrum.tobytes()).digest()
            scan_counts[name] += count
    return {name: digest if scan_counts[name] == 1 else None for name, digest in digests.items()}
