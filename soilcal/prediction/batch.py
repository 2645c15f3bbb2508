"""Grouping of a batch's scans into samples, and of samples into independently predicted chunks."""

from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import RootModel

from soilcal.core.errors import InputError
from soilcal.core.grid import Grid
from soilcal.core.replicates import Replicates
from soilcal.core.results import Reason
from soilcal.core.serialization import SerializableRecord
from soilcal.core.spectra import Signal, Spectra
from soilcal.datasets.averaging import AveragedScans, average_scans
from soilcal.formats.identity import group_samples
from soilcal.formats.scans import Scans
from soilcal.formats.tables.metadata.details import (
    SampleMetadata,
    merge_scan_metadata,
    read_detail_keys,
    read_details,
    read_instruments,
)
from soilcal.formats.tables.metadata.locations import (
    BAD_DEPTH_CODE,
    BAD_POSITION_CODE,
    remove_invalid_locations,
)
from soilcal.formats.tables.metadata.sample_keys import SampleKey
from soilcal.model.calibration import Calibration
from soilcal.prediction.predict import (
    PredictionOptions,
    ResultDict,
    build_results,
    check_instruments,
    estimate_or_invalidate,
)

MAX_CHUNK_SAMPLES = 2000
MAX_CHUNK_VALUES = 1 << 19
MAX_ID_LENGTH = 255
# Only chunks stored before the `replicates` field existed have `replicates_disagree` as a remark.
CAUTION_CODES = {BAD_POSITION_CODE, BAD_DEPTH_CODE, "replicates_disagree"}


class SampleChunk(SerializableRecord, record="SampleChunk"):
    """Samples on one grid from one instrument. `positions` are their indices in the batch.

    `remarks` and `faults` have one entry per sample, or are empty if no sample has any.
    """

    positions: list[int]
    ids: list[str]
    spectra: Spectra
    scans: list[int]
    # One JSON document, because serialising item by item would take longer than predicting.
    details: RootModel[list[SampleMetadata]]
    remarks: list[list[Reason]]
    faults: list[Reason | None]
    instrument: str | None = None
    replicates: Replicates | None = None

    def predict(self, calibration: Calibration, options: PredictionOptions) -> list[ResultDict]:
        """Return one result per sample."""
        estimates = estimate_or_invalidate(calibration, self.spectra, options, self.replicates)
        for row, reasons in enumerate(self.remarks):
            for reason in reasons:
                estimates.add_reason(
                    row, reason, "caution" if reason.code in CAUTION_CODES else "ok"
                )
        return build_results(calibration, self.ids, estimates, options, self.faults)


def read_chunks(
    parts: Sequence[Scans], instrument: str | None = None, crs: str | None = None
) -> tuple[Iterator[SampleChunk], list[Reason]]:
    """Return the sample chunks of `parts`, and the distinct warnings of their readers."""
    details, instruments, warnings = [], [], []
    for part in parts:
        part_details, detail_warnings = read_details(part, crs)
        details += part_details
        instruments += read_instruments(part, instrument)
        warnings += part.warnings + detail_warnings
    chunks = iterate_sample_chunks(parts, details, instruments, [None] * len(details))
    return chunks, list({warning.message: warning for warning in warnings}.values())


def iterate_sample_chunks(
    parts: Sequence[Scans],
    details: Sequence[SampleMetadata],
    instruments: Sequence[str | None],
    faults: Sequence[Reason | None],
) -> Iterator[SampleChunk]:
    """Average repeat scans into samples, and yield them in chunks.

    `details`, `instruments` and `faults` have one entry per scan, through all `parts`.
    `group_samples` defines a sample. It keeps the grid and signal of its first scan, so other
    samples in the batch cannot change its result. A scan with an invalid position or depth is
    averaged only with scans that state the same invalid values.
    """
    details, location_reasons = remove_invalid_locations(details)
    sources = [(part.spectra, row) for part in parts for row in range(len(part.ids))]
    ids = [sample_id for part in parts for sample_id in part.ids]
    # Two serial numbers are two instruments, even under one name.
    devices = (device for part in parts for device in part.devices or [""] * len(part.ids))
    invalid_locations = (
        tuple(reason.message for reason in reasons) for reasons in location_reasons
    )
    scan_ids = list(zip(ids, instruments, devices, invalid_locations, strict=True))
    check_instruments(set(instruments))
    # Hashing a grid is slow, so each part's is numbered once.
    axes: dict[tuple[Grid, Signal], int] = {}
    axis_by_spectra = {
        id(part.spectra): axes.setdefault((part.spectra.grid, part.spectra.signal), len(axes))
        for part in parts
    }
    samples_by_source: dict[tuple[int, str | None, str], list[tuple[int, list[int]]]] = {}
    for position, scans in enumerate(group_samples(scan_ids, _read_sample_keys(ids, details))):
        sample_id, instrument, device, _ = scan_ids[scans[0]]
        _validate_sample_id(sample_id)
        axis = axis_by_spectra[id(sources[scans[0]][0])]
        samples_by_source.setdefault((axis, instrument, device), []).append((position, scans))
    for (axis, instrument, _), members in samples_by_source.items():
        grid, signal = list(axes)[axis]
        chunk_size = min(MAX_CHUNK_SAMPLES, max(1, MAX_CHUNK_VALUES // len(grid)))
        for start in range(0, len(members), chunk_size):
            positions, groups = zip(*members[start : start + chunk_size], strict=True)
            scans = [scan for group in groups for scan in group]
            values = np.array([_convert_row(*sources[scan], grid, signal) for scan in scans])
            spectra = Spectra(values=values, grid=grid, signal=signal)
            samples = average_scans([str(group[0]) for group in groups for _ in group], spectra)
            # Two scans can each state one valid end of a layer that is invalid as a whole.
            metadata, merged_reasons = remove_invalid_locations(
                [merge_scan_metadata([details[scan] for scan in group]) for group in groups]
            )
            remarks = [
                location_reasons[group[0]] + reasons
                for group, reasons in zip(groups, merged_reasons, strict=True)
            ]
            sample_rows = [] if samples.usable.all() else samples.rows
            for index, rows in enumerate(sample_rows):
                remarks[index] += _make_unusable_scan_reasons(samples, rows)
            yield SampleChunk(
                positions=list(positions),
                ids=[ids[group[0]] for group in groups],
                spectra=samples.spectra,
                scans=list(map(len, groups)),
                details=RootModel[list[SampleMetadata]](metadata),
                remarks=remarks if any(remarks) else [],
                faults=[
                    None if samples.usable[rows].any() else faults[scans[rows[0]]]
                    for rows in sample_rows
                ],
                instrument=instrument,
                replicates=samples.replicates,
            )


def _read_sample_keys(ids: Sequence[str], details: Sequence[SampleMetadata]) -> list[SampleKey]:
    """Return each scan's key. Parsing is skipped if no id is repeated."""
    if len(set(ids)) == len(ids):
        return [SampleKey()] * len(ids)
    return read_detail_keys(details)


def _validate_sample_id(sample_id: str) -> None:
    if not sample_id.strip() or len(sample_id) > MAX_ID_LENGTH or "\0" in sample_id:
        detail = f"Sample id {sample_id[:40]!r} must be 1 to {MAX_ID_LENGTH} characters of text."
        raise InputError("bad_id", detail)


def _convert_row(spectra: Spectra, row: int, grid: Grid, signal: Signal) -> np.ndarray:
    if spectra.grid is grid and spectra.signal == signal:
        return spectra.values[row]
    return spectra.select_rows(slice(row, row + 1)).to_signal(signal).to_grid(grid).values[0]


def _make_unusable_scan_reasons(samples: AveragedScans, rows: list[int]) -> list[Reason]:
    if len(rows) == 1 or len(set(usable := samples.usable[rows].tolist())) == 1:
        return []
    numbers = ", ".join(str(number) for number, is_usable in enumerate(usable, 1) if not is_usable)
    message = f"Left out as unusable: scan {numbers} of {len(rows)}."
    return [Reason(code="unusable_scan", message=message)]
