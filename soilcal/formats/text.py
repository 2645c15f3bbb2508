"""Detection of a text file's encoding."""

from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

from soilcal.core.errors import InputError

BLOCK_BYTES = 1 << 18


def open_text(path: Path) -> TextIO:
    """Open `path` as text, in the encoding detected from its first non-ASCII block."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES), b"")
        sample = next((block for block in blocks if not block.isascii()), None)
    if sample is None:
        return path.open(encoding="ascii")
    # A UTF-16 line ends one byte after its line feed.
    sample += b"\0" * (len(sample) % 2)
    matches = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=9)
    # The library may rank Windows' reading of valid UTF-8 higher, as it does for no-break spaces.
    match = min(
        matches, key=lambda candidate: "utf_8" not in candidate.could_be_from_charset, default=None
    )
    if match is None:
        raise InputError(
            "unknown_format",
            "This is not a table (CSV, TSV, xlsx, Parquet), or an ASD, .sed, .sig, OPUS, JCAMP-DX, "
            "SPC, SPA or SPG file.",
        )
    return path.open(encoding=match.encoding, errors="replace")
