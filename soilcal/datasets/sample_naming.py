"""Unique ids for a dataset's samples: `S1`, or `S1@B` where several samples share the id."""

from collections.abc import Sequence

from soilcal.datasets.averaging import group_rows_by_id
from soilcal.formats.identity import group_samples, merge_keys
from soilcal.formats.tables.metadata.sample_keys import SampleKey


def make_sample_names(
    ids: Sequence[str], instruments: Sequence[str], keys: Sequence[SampleKey]
) -> list[str]:
    """Return each scan's sample name, suffixed with the details in which the samples differ."""
    samples = group_samples(list(zip(ids, instruments, strict=True)), keys)
    names, used_names = list(ids), set(ids)
    for sample_id, indices in group_rows_by_id([ids[rows[0]] for rows in samples]).items():
        if len(indices) == 1:
            continue
        used_names.remove(sample_id)
        groups = [samples[index] for index in indices]
        details = [
            (instruments[rows[0]], *merge_keys([keys[row] for row in rows])) for rows in groups
        ]
        for rows, suffix in zip(groups, _format_suffixes(details), strict=True):
            name = sample_id + suffix
            while name in used_names:
                name += f"@{rows[0] + 1}"
            used_names.add(name)
            for row in rows:
                names[row] = name
    return names


def _format_suffixes(details: Sequence[tuple[object, ...]]) -> list[str]:
    """Append each detail that varies, in order, until the suffixes are unique."""
    suffixes = [""] * len(details)
    for values in zip(*details, strict=True):
        texts = ["" if value is None else str(value) for value in values]
        if len(set(texts)) > 1 and len(set(suffixes)) < len(suffixes):
            suffixes = [
                f"{suffix}@{text}" if text else suffix
                for suffix, text in zip(suffixes, texts, strict=True)
            ]
    return suffixes
