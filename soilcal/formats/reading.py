"""The entry point for reading spectra from files of any supported format."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, groupby, islice

from soilcal.core.errors import InputError
from soilcal.core.results import Reason
from soilcal.formats.ids import (
    AUTO_PATTERN,
    extract_ids,
    get_file_stem,
    propose_grouping,
    strip_extension,
)
from soilcal.formats.instruments import asd, jcamp_dx, opus, sed, sig, spa, spc
from soilcal.formats.instruments.collection import collect_scans, is_request_error
from soilcal.formats.instruments.instrument import MAX_FILE_BYTES, damaged
from soilcal.formats.limits import Limits, UploadCounter
from soilcal.formats.scans import ReadOptions, Scans, concatenate_scans, make_warnings
from soilcal.formats.tables.headers import ID_HEADER, QUANTITY_HEADER, match_headers, parse_signal
from soilcal.formats.tables.spectra.reader import read_spectra_table
from soilcal.formats.unpack import Upload, prefix_errors, unpack_uploads

INSTRUMENTS = (asd, opus, spa, spc, jcamp_dx, sig, sed)
MAX_DETAILED_ERRORS = 50


def read_scans(uploads: Sequence[Upload], options: ReadOptions, limits: Limits) -> list[Scans]:
    """Read the scans of `uploads`, unpacking archives.

    Returns:
        Parts in input order, each with its file's grid and signal. An unusable file among usable
        ones is skipped, and named in the first part's warnings.

    Raises:
        InputError: If no file is usable, the signal is unknown, or `limits` is exceeded.
    """
    counter, paths, file_parts = UploadCounter(limits), [], []
    errors: list[InputError] = []
    for file in unpack_uploads(uploads, limits, errors):
        try:
            with prefix_errors(file):
                file_parts.append(_read_file(file, options, counter, errors))
            paths.append(file.name)
        except InputError as error:
            if is_request_error(error):
                raise
            errors.append(error)
    if not file_parts:
        raise errors[0] if errors else InputError("empty_file", "The upload holds no files.")
    names = _strip_directories(paths)
    stems = _get_unique_stems(names)
    part_names = [
        name for name, parts_of_file in zip(names, file_parts, strict=True) for _ in parts_of_file
    ]
    unlabelled = iter(_resolve_generic_ids(list(chain(*file_parts)), stems, part_names))
    parts = [
        scans
        for name, parts_of_file in zip(names, file_parts, strict=True)
        for scans in assign_missing_ids(
            list(islice(unlabelled, len(parts_of_file))), name, stems[name], len(names) > 1
        )
    ]
    runs = groupby(parts, key=lambda scans: (scans.spectra.grid, scans.spectra.signal))
    first_part, *other_parts = apply_id_pattern(
        [concatenate_scans(list(run)) for _, run in runs], options.id_pattern, stems
    )
    return [first_part.add_warnings(_make_skipped_warnings(errors)), *other_parts]


def _read_file(
    file: Upload, options: ReadOptions, counter: UploadCounter, skipped_errors: list[InputError]
) -> list[Scans]:
    """Return the file's parts, and append the errors of skipped spectra to `skipped_errors`."""
    prefix = file.read_prefix(4096)
    for reader in INSTRUMENTS:
        if reader.recognises(prefix):
            if file.path.stat().st_size > MAX_FILE_BYTES:
                raise damaged("it is too large for an instrument file")
            parts, errors = collect_scans(reader.read(file.path), options, counter)
            skipped_errors += [
                InputError(error.code, f"{file.name}, spectrum {number}: {error.detail}")
                for number, error in errors.items()
            ]
            return parts
    return [read_spectra_table(file, options, counter)]


def _make_skipped_warnings(errors: list[InputError]) -> list[Reason]:
    messages = [f"Left out: {error.detail}" for error in errors[:MAX_DETAILED_ERRORS]]
    other_files = [error.detail.partition(": ")[0] for error in errors[MAX_DETAILED_ERRORS:]]
    warnings = [Reason(code="unusable_file", message=message) for message in messages]
    return warnings + make_warnings("unusable_file", "More files were left out", other_files)


def _strip_directories(paths: list[str]) -> list[str]:
    """Remove the directories from `paths`, except where names would then collide."""
    names = [path.replace("\\", "/").rpartition("/")[2] for path in paths]
    paths_by_name = defaultdict(set)
    for name, path in zip(names, paths, strict=True):
        paths_by_name[name].add(path)
    return [
        short_name if len(paths_by_name[short_name]) == 1 else path
        for short_name, path in zip(names, paths, strict=True)
    ]


def _get_unique_stems(names: list[str]) -> dict[str, str]:
    """Map names to stems. An unknown extension is kept for `plot.north` and `plot.south`."""
    stem_counts = Counter(map(get_file_stem, set(names)))
    return {
        name: get_file_stem(name)
        if stem_counts[get_file_stem(name)] == 1
        else strip_extension(name)
        for name in names
    }


def _resolve_generic_ids(
    parts: list[Scans], stems: dict[str, str], names: list[str]
) -> list[Scans]:
    """Clear or qualify labels that identify no sample: `scan 1`, or those repeated across files."""
    files = defaultdict(set)
    for name, scans in zip(names, parts, strict=True):
        if scans.ids_assumed:
            files[tuple(scans.ids)].add(name)

    def resolve_ids(scans: Scans, name: str) -> list[str]:
        if not scans.ids_assumed:
            return scans.ids
        repeated = len(files[tuple(scans.ids)]) > 1
        if len(scans.ids) == 1:
            [header] = scans.ids
            is_generic = (
                repeated
                or match_headers(QUANTITY_HEADER, [header])
                or match_headers(ID_HEADER, [header])
            )
            return [""] if is_generic else [header]
        if len(set(scans.ids)) == 1 and (
            parse_signal(scans.ids[0]) or match_headers(QUANTITY_HEADER, scans.ids)
        ):
            return [""] * len(scans.ids)
        generic = len(parts) > 1 and len(match_headers(QUANTITY_HEADER, scans.ids)) == len(
            scans.ids
        )
        prefix = f"{stems[name]} " if repeated or generic else ""
        return [header and prefix + header for header in scans.ids]

    return [
        part.model_copy(update={"ids": resolve_ids(part, file_name)})
        for file_name, part in zip(names, parts, strict=True)
    ]


def assign_missing_ids(
    parts: list[Scans], file: str, stem: str, has_other_files: bool
) -> list[Scans]:
    """Name a file's only spectrum after the file, and number the other rows that have no id."""
    if [scans.ids for scans in parts] == [[""]]:
        return [parts[0].model_copy(update={"ids": [file], "files": [file]})]
    prefix, first_row = f"{stem} " * has_other_files, 1
    named_parts, numbered_ids = [], []
    for scans in parts:
        ids = [sample or f"{prefix}row {row}" for row, sample in enumerate(scans.ids, first_row)]
        numbered_ids += [new for new, old in zip(ids, scans.ids, strict=True) if not old]
        named_parts.append(scans.model_copy(update={"ids": ids, "files": [file]}))
        first_row += len(ids)
    warnings = make_warnings(
        "ids_assumed", "Rows without an id were numbered (see id_column)", numbered_ids
    )
    return [named_parts[0].add_warnings(warnings), *named_parts[1:]]


def apply_id_pattern(parts: list[Scans], pattern: str | None, stems: dict[str, str]) -> list[Scans]:
    extracted = [
        extract_ids(scans.ids, None if pattern == AUTO_PATTERN else pattern, stems)
        for scans in parts
    ]
    all_ids = [sample for ids, _ in extracted for sample in ids]
    if pattern in (None, AUTO_PATTERN) and (proposal := propose_grouping(all_ids)):
        if pattern == AUTO_PATTERN:
            return apply_id_pattern(parts, proposal.id_pattern, stems)
        extracted[0][1].append(Reason(code="replicates_proposed", message=str(proposal)))
    return [
        scans.model_copy(update={"ids": ids}).add_warnings(warnings)
        for scans, (ids, warnings) in zip(parts, extracted, strict=True)
    ]
