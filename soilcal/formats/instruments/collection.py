"""Conversion of the spectra in one instrument file to `Scans`."""

from collections import Counter
from collections.abc import Iterable
from itertools import groupby

from soilcal.core.errors import InputError, LimitError
from soilcal.formats.instruments.instrument import Scan, damaged
from soilcal.formats.limits import UploadCounter
from soilcal.formats.scans import ReadOptions, Scans, concatenate_scans
from soilcal.formats.tables.headers import QUANTITY_HEADER, match_headers

MAX_TITLE_LENGTH = 200


def is_request_error(error: InputError) -> bool:
    """Return whether `error` fails the whole request, not only one file or spectrum."""
    return isinstance(error, LimitError) or error.code == "signal_required"


def collect_scans(
    results: Scan | Iterable[Scan | InputError], options: ReadOptions, counter: UploadCounter
) -> tuple[list[Scans], dict[int, InputError]]:
    """Return a part per run of spectra with one axis and signal, and errors by spectrum number.

    Raises:
        InputError: The first error, if no spectrum is usable.
    """
    parts: list[Scans] = []
    titles: list[str] = []
    errors: dict[int, InputError] = {}
    for number, result in enumerate([results] if isinstance(results, Scan) else results, 1):
        if isinstance(result, InputError):
            errors[number] = result
        else:
            counter.add_spectra(
                result.values.size // max(1, len(result.positions)), len(result.positions)
            )
            try:
                parts.append(result.to_scans(options))
                titles.append(result.title)
            except InputError as error:
                if is_request_error(error):
                    raise
                errors[number] = error
        counter.limits.check(spectra=len(errors))
    if not parts:
        raise next(iter(errors.values()), damaged("it holds no spectrum"))
    if len(parts) > 1:
        parts = [
            scans.model_copy(update={"ids": [sample_id] * len(scans.ids)})
            for scans, sample_id in zip(parts, _select_ids(titles), strict=True)
        ]
    runs = groupby(parts, key=lambda scans: (scans.spectra.grid, scans.spectra.signal))
    return [concatenate_scans(list(run)) for _, run in runs], errors


def _select_ids(titles: list[str]) -> list[str]:
    """Use titles as ids, except probable defaults: repeated ones, or such as `Spectrum 2`."""
    titles = [
        "".join(filter(str.isprintable, raw_title)).strip()[:MAX_TITLE_LENGTH]
        for raw_title in titles
    ]
    counts = Counter(titles)
    return [
        "" if counts[title] > 1 or match_headers(QUANTITY_HEADER, [title]) else title
        for title in titles
    ]
