"""Extraction of sample ids from file names and row labels."""

import re
from collections.abc import Mapping
from unicodedata import normalize

import polars as pl
from pydantic import BaseModel, Field

from soilcal.core.errors import InputError
from soilcal.core.results import Reason
from soilcal.formats.scans import format_names, make_warnings

EXTENSION = re.compile(
    r"(?<=.)(\.(asd|sed|sig|spectrum|csv|tsv|txt|xlsx?|ods|parquet|dpt|dat|prn|asc|xy|j?dx|jcm|"
    r"spc|sp[ag]|sample\.raw))+$",
    re.IGNORECASE,
)
ANY_EXTENSION = re.compile(r"(?<=.)\.[A-Za-z]{2}[A-Za-z\d]{0,6}$")
ROW_NUMBER = re.compile(r"(.* )?row \d+")
AUTO_PATTERN = "auto"
LETTER_SUFFIX = r"[a-fA-F]"  # After a digit.
# Suffixes that distinguish replicate scans, the most reliable first.
REPLICATE_SUFFIXES = (
    r"(?i:[ _.-]?(?:rep|replicate|scan)[ _.-]?\d+)",
    r"[ _.-]?\d{5}",
    r"\.\d{1,4}",
    r"[ _-][rR]?\d+",
    r" ?\(\d+\)",
    r"[ _.-][a-fA-F]",
    LETTER_SUFFIX,
)
# Only the first suffixes may group all names into one sample: S_1 to S_9 are nine soils.
RELIABLE_SUFFIX_COUNT = 3
MAX_REPLICATES = 12


def strip_extension(name: str) -> str:
    """Remove a known extension. A numeric one is kept, as it distinguishes `a.000` from `a.001`."""
    return EXTENSION.sub("", name) if "." in name else name


def get_file_stem(name: str) -> str:
    """Remove any alphabetic extension from `name`, which is known to be a file name."""
    return stem if (stem := strip_extension(name)) != name else ANY_EXTENSION.sub("", name)


def is_row_number(sample_id: str) -> bool:
    """Return whether the reader generated this id. Such ids are never used in joins."""
    return bool(ROW_NUMBER.fullmatch(sample_id))


def match_id_spelling(names: list[str], ids: list[str]) -> list[str]:
    """Replace each name with the id that differs only in extension, `.0` or Unicode form."""
    id_set = set(ids)
    spellings = {_normalize_id(sample): sample for sample in ids}
    return [
        name if name in id_set else spellings.get(_normalize_id(strip_extension(name)), name)
        for name in names
    ]


def _normalize_id(name: str) -> str:
    integer_text = name.removesuffix(".0")
    return integer_text if integer_text.isdecimal() else normalize("NFC", name)


class ProposedGrouping(BaseModel):
    """An `id_pattern` that groups names as replicate scans of fewer samples."""

    id_pattern: str
    scans: int
    samples: int
    examples: dict[str, list[str]] = Field(description="The first samples, with their scans.")

    def __str__(self) -> str:
        sample, scans = next(iter(self.examples.items()))
        return (
            f"The {self.scans} names look like replicate scans of {self.samples} samples, such as "
            f"{format_names(scans, 3)} of {sample}. To average them, set id_pattern to "
            f"{AUTO_PATTERN}, or to {self.id_pattern} ."
        )


def propose_grouping(ids: list[str]) -> ProposedGrouping | None:
    """Propose the first suffix whose removal puts most of `ids` into small groups."""
    names = pl.Series("name", ids, pl.String).unique(maintain_order=True)
    names = names.filter(~names.str.contains(f"^{ROW_NUMBER.pattern}$"))
    for rank, suffix in enumerate(REPLICATE_SUFFIXES):
        stem = r".+?\d" if suffix == LETTER_SUFFIX else ".+?"
        pattern = rf"^({stem}){suffix}(?:\.[A-Za-z]\w+)*$"
        if 2 * names.str.contains(pattern).sum() < len(names):
            continue
        samples = names.str.extract(pattern).fill_null(names).alias("sample")
        groups = pl.DataFrame([samples, names]).group_by("sample", maintain_order=True).all()
        repeated = groups.filter(pl.col("name").list.len() > 1)
        sizes = repeated["name"].list.len().to_list()
        is_credible = len(groups) > 1 or rank < RELIABLE_SUFFIX_COUNT
        if is_credible and 2 * sum(sizes) > len(names) and max(sizes) <= MAX_REPLICATES:
            examples = dict(repeated.head(5).iter_rows())
            return ProposedGrouping(
                id_pattern=pattern, scans=len(names), samples=len(groups), examples=examples
            )
    return None


def extract_ids(
    names: list[str], pattern: str | None, stems: Mapping[str, str] | None = None
) -> tuple[list[str], list[Reason]]:
    """Extract ids with `pattern`: its group `id`, else its first group, else the whole match.

    `stems` gives the ids of file names that the pattern does not match.
    """
    default_ids = [(stems or {}).get(name) or strip_extension(name) for name in names]
    if not pattern:
        return default_ids, []
    # Polars' expressions run in linear time, whatever the pattern.
    texts = pl.Series(names, dtype=pl.String)
    try:
        groups = texts.str.extract_groups(f"(?<whole_match>{pattern})").struct.unnest()
    except (pl.exceptions.PolarsError, ValueError) as error:
        raise InputError(
            "bad_id_pattern",
            "id_pattern must be a regular expression without look-around or back-references, "
            r"such as ^(.+)_\d+.",
        ) from error
    matches = groups["id"] if "id" in groups.columns else groups.to_series(min(1, groups.width - 1))
    # Row numbers stay whole, since rows with one id are averaged.
    ids = [
        None if is_row_number(name) else sample for name, sample in zip(names, matches, strict=True)
    ]
    unmatched = [name for name, sample in zip(names, ids, strict=True) if not sample]
    return (
        [sample or name for name, sample in zip(default_ids, ids, strict=True)],
        make_warnings(
            "id_pattern_unmatched",
            "Names that id_pattern does not match are used unchanged",
            unmatched,
        ),
    )
