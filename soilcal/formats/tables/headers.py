"""Classification of column headers: id, axis, signal, coordinate, depth or flag."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from soilcal.core.errors import InputError
from soilcal.core.spectra import Signal
from soilcal.core.units import NAME_CACHE_SIZE
from soilcal.formats.scans import format_names

ID_HEADER = re.compile(
    r"(sample|specimen|lab|laboratory|soil) ?(id|name|no|nr|num|number|code|ref)|id|sample|"
    r"file ?name|name|barcode"
)
ID_RANKS = ("sample id", "sampleid", "id", "sample name", "sample", "sample no", "sample number")
# The headers that R and pandas give to row names after saving and reloading.
INDEX_HEADER = re.compile(
    r"column \d+|unnamed \d+|index( level \d)?|row( ?(no|number|names?|id))?|x|1"
)
SECONDARY_ID_HEADER = re.compile(
    r"(.* )?(id|uuid|no|nr|barcode)|id .*|index( level \d)?|(column|unnamed) \d+|row|site|plot|"
    r"field|core"
)
AXIS_HEADER = re.compile(
    r"(x axis )?(wave ?(length|number)s?|wave|wavs?|wl|wvl|wn|nm|cm 1|lambda|λ|bands?|"
    r"wellenlänge|wellenzahl|longueur d onde|longitud de onda|comprimento de onda|golflengte)( .*)?"
)
REFLECTANCE_HEADER = re.compile(
    r"(y axis |relative |absolute |percent |mean |corrected |calibrated |diffuse |spectral )?"
    r"(r|ref|refl\w*|r[eé]flectan\w*|tgt ref)"
    r"( (factor|percent|pct|fraction|1 0|0 1))?"
)
ABSORBANCE_HEADER = re.compile(r"(y axis )?(a|abs|absorban\w*|log(10)? 1 r)( (au|a u|units))?")
TRANSMITTANCE_HEADER = re.compile(r"(y axis )?(t|trans|transmi\w*)( percent)?")
# Names a measured quantity or a scan number, never a sample.
QUANTITY_HEADER = re.compile(
    r"((y axis|raw|dark|white) )?(|y|v|col|column|values?|data|signal|intensity|counts?|dn|"
    r"radiance|spectrum|scan|rep|replicate|measurement|mean|average|sd|refl\w*|abs|absorbance)"
    r"( ?\d{1,2})?"
)
# What an instrument writes beside a spectrum.
AUXILIARY_HEADER = re.compile(
    r"(.* )?(counts?|dn|intensity|radiance|sd|std|st ?dev|std dev|error|noise|pixel|index)( .*)?|"
    r"(raw|dark|white|reference)( .*)?|sample signal.*"
)
EAST_HEADER = re.compile(
    r"(gps )?(lon|long|lng|longitude|easting|east|(utm |point |coord )?x)( .*)?"
)
NORTH_HEADER = re.compile(r"(gps )?(lat|latitude|northing|north|(utm |point |coord )?y)( .*)?")
ALTITUDE_HEADER = re.compile(r"(alt|altitude|elevation)( .*)?")
DEPTH_HEADER = re.compile(r"(.* )?depth( .*)?|(top|bottom|upper|lower)( cm| in| m)?")
FLAG_HEADER = re.compile(
    r"(cv )?fold|train(ing)?|test|split|set|flag|batch|year|date|time|utc|"
    r"(rep|replicate|scan)( no| nr| number| id)?|is .*"
)
UNIT_HEADER = re.compile(r"(units?|uom|einheit|unité|unidade?)( \d+)?")
METHOD_HEADER = re.compile(r"((lab|laboratory|test|analytical) )?(m[eé]thode?s?|método)( \d+)?")
LIMIT_HEADER = re.compile(r"lo[dqr]|mdl|(detection|reporting) limits?|limit of \w+")
PER_SCAN_HEADER = re.compile(
    r"(rep|replicate|scan)( no| nr| number| id)?|date|time|utc|index|column \d+"
)


@lru_cache(maxsize=NAME_CACHE_SIZE)
def normalize_header(header: str) -> str:
    """Return lower-case words: `Sample_ID`, `sampleId` and `SAMPLE ID` all give `sample id`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", header[:200])
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"#|№|\bn[°º]", " no ", spaced.lower())))


def match_headers(pattern: re.Pattern[str], names: Iterable[str]) -> list[str]:
    """Return the `names` whose normalized form fully matches `pattern`."""
    return [name for name in names if pattern.fullmatch(normalize_header(name))]


class HeaderIndex:
    """A constant-time lookup of headers among `names`, for loops over columns."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names_by_words: dict[str, list[str]] = {}
        for name in names:
            self._names_by_words.setdefault(normalize_header(name), []).append(name)

    def find(self, name: str) -> str | None:
        """Return `name` if it is indexed, else the first name with the same normalized form."""
        matches = self._names_by_words.get(normalize_header(name), [])
        return name if name in matches else next(iter(matches), None)


def find_header(name: str, names: Iterable[str]) -> str | None:
    return HeaderIndex(names).find(name)


def find_id_header(names: Sequence[str], id_column: str | None) -> str | None:
    if id_column is not None:
        if (match := find_header(id_column, names)) is None:
            raise InputError(
                "unknown_column",
                f"There is no id column {id_column!r}. There are: {format_names(names)}.",
            )
        return match
    ranks = {name: rank for rank, name in enumerate(ID_RANKS)}
    return min(
        match_headers(ID_HEADER, names),
        key=lambda header: ranks.get(normalize_header(header), len(ranks)),
        default=None,
    )


def parse_signal(header: str) -> Signal | None:
    """Return the signal that a header such as `%R` names. `Reflectance` may be either scale."""
    if ABSORBANCE_HEADER.fullmatch(normalize_header(header)):
        return "absorbance"
    if not REFLECTANCE_HEADER.fullmatch(normalize_header(header)):
        return None
    return "reflectance_percent" if re.search("%|percent|pct", header.lower()) else "reflectance"


def get_method_header(name: str) -> str:
    return f"{name}_method"


def make_column_names(headers: dict[int, str]) -> dict[int, str]:
    """Name each column, numbering blank headers. Raise `InputError` for duplicates."""
    names = {column: header or f"column {column + 1}" for column, header in headers.items()}
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(
            "duplicate_column",
            f"These headers appear more than once: {format_names(repeated)}. Rename them.",
        )
    return names
