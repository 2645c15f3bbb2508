"""Subprocess tasks that parse a batch's JSON body or files into blobs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from models_store.blobs.blob_store import BlobStore
from models_store.results.batches import SavedBatch, save_batch
from models_store.settings import Settings
from models_store.store import get_cached_store
from service.api.batches.deduplication import SampleSelection, select_new_samples
from service.api.batches.schemas import BatchOptions, BatchRequest
from service.api.core.fingerprints import compute_fingerprint
from service.api.core.json_arrays import parse_spectra
from soilcal.formats.limits import Limits, UploadCounter
from soilcal.formats.reading import read_scans
from soilcal.formats.scans import ReadOptions, Scans
from soilcal.formats.unpack import Upload
from soilcal.prediction.batch import SampleChunk, iterate_sample_chunks, read_chunks


class ParsedBatch(NamedTuple):
    """A parsed request body. `fingerprint` is empty if the request has no `Idempotency-Key`."""

    options: BatchOptions
    saved: SavedBatch
    fingerprint: str
    selection: SampleSelection


def parse_json_batch(
    settings: Settings, client: str, instrument: str | None, needs_fingerprint: bool, body: bytes
) -> ParsedBatch:
    """Save the samples whose keys `client` does not have in use. That may be none."""
    store, request = get_cached_store(settings), parse_spectra(BatchRequest, body)
    UploadCounter(settings.limits).add_spectra(len(request.samples), len(request.wavelengths))
    fingerprint = compute_fingerprint(request) if needs_fingerprint else ""
    selection = select_new_samples(store, client, request, request.get_instruments(instrument))
    request.samples = [request.samples[index] for index in selection.new_indices]
    chunks = selection.record_positions(_iterate_json_chunks(request, instrument))
    saved_batch = save_batch(store.blobs, chunks, selection.make_conflict_warnings())
    return ParsedBatch(request.extract_options(), saved_batch, fingerprint, selection)


def _iterate_json_chunks(request: BatchRequest, instrument: str | None) -> Iterator[SampleChunk]:
    if request.samples:
        scans = Scans(ids=[sample.id for sample in request.samples], spectra=request.to_spectra())
        details = [sample.get_details() for sample in request.samples]
        instruments, faults = request.get_instruments(instrument), request.find_length_errors()
        yield from iterate_sample_chunks([scans], details, instruments, faults)


def parse_file_batch(
    blobs: BlobStore,
    limits: Limits,
    files: Sequence[Upload],
    options: ReadOptions,
    instrument: str | None,
    crs: str | None,
) -> SavedBatch:
    return save_batch(blobs, *read_chunks(read_scans(files, options, limits), instrument, crs))
