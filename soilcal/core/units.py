"""Parsing of property names and units, and unit conversion."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from unicodedata import normalize

from soilcal.core.errors import InputError

# Units by dimension, each with its size in the first unit of that dimension.
UNITS_BY_DIMENSION: dict[str, dict[str, float]] = {
    "mass fraction": {
        "mg/kg": 1, "ppm": 1, "µg/g": 1, "ppb": 1e-3, "µg/kg": 1e-3, "mg/100 g": 10, "g/kg": 1e3,
        "mg/g": 1e3, "%": 1e4, "g/100 g": 1e4, "dag/kg": 1e4, "g/g": 1e6, "kg/kg": 1e6,
    },
    "charge": {
        "mmol(+)/kg": 1, "mmol/kg": 1, "meq/kg": 1, "cmol(+)/kg": 10, "cmol/kg": 10,
        "meq/100 g": 10,
    },
    "charge per volume": {"mmol(+)/dm3": 1, "cmol(+)/dm3": 10},
    "conductivity": {
        "µS/cm": 1, "mS/m": 10, "dS/m": 1e3, "mS/cm": 1e3, "mmhos/cm": 1e3, "S/m": 1e4,
    },
    "mass per volume": {
        "mg/L": 1, "mg/dm3": 1, "g/L": 1e3, "g/dm3": 1e3, "kg/m3": 1e3, "g/cm3": 1e6,
        "kg/dm3": 1e6, "t/m3": 1e6, "Mg/m3": 1e6,
    },
    "mass per area": {
        "kg/ha": 1, "lb/ac": 1.12085, "g/m2": 10, "t/ha": 1e3, "Mg/ha": 1e3, "kg/m2": 1e4,
    },
    "volume fraction": {"vol%": 1, "cm3/cm3": 100, "m3/m3": 100},
}  # fmt: skip
UNIT_SIZES = {
    unit: (dimension, size)
    for dimension, units in UNITS_BY_DIMENSION.items()
    for unit, size in units.items()
}
SYNONYMS = {
    "percent": "%", "pct": "%", "wt%": "%", "w%": "%", "%w/w": "%", "%wt": "%", "mass%": "%",
    "%v/v": "vol%", "%vol": "vol%", "lbs/ac": "lb/ac", "lb/acre": "lb/ac", "mmho/cm": "mmhos/cm",
    "perc": "%", "wpct": "%", "masse-%": "%", "gew-%": "%", "vol-%": "vol%", "%m/m": "%",
    "me/100g": "meq/100 g", "g/cc": "g/cm3", "‰": "‰",
}  # fmt: skip
BRACKETED_TEXT = re.compile(r"(?<=\S)[\s_,]*[(\[]((?:[^()\[\]]|\(\+\)|\(c\))+)[)\]]")
# `g C/kg dry soil` is g/kg. In `mg P2O5/kg`, the substance does change the number.
ELEMENT = re.compile(r"(?<=[g%]) ?(?:O?C|[NPKS]|Ca|Mg|Na)(?= ?/| (?:kg|100)|$)")
BASIS = re.compile(r"(?i)(?<=\S) (of )?(dry )?(soil|wt\.?|weight|matter|mass|d[mw]|t[sm])$")
WIDE_BRACKETS = str.maketrans("（）［］", "()[]")
GENERIC_UNIT = re.compile(r"[µμu]?[a-z]{1,4}\d?/(100 ?)?[a-z]{1,4}\d?", re.IGNORECASE)
AMOUNT_UNIT = re.compile(r"[µμumck]?(g|mol|eq|[lL])\b")
# Open Soil Spectral Library names, such as `oc_usda.c729_w.pct`, keep their unit suffix.
OSSL_CODE = re.compile(r"_[a-z]+\.[a-z]?\d+_")
MAX_UNIT_LENGTH = 24
# A table has up to 10,000 columns besides its bands. A smaller LRU cache would miss on every pass.
NAME_CACHE_SIZE = 1 << 15


def _make_unit_key(text: str) -> str:
    """Normalize a unit's notation: `g kg⁻¹`, `g.kg-1` and `g / kg` all give `g/kg`."""
    text = normalize("NFKC", text).replace("−", "-").replace("–", "-").replace("^", "").strip()
    text = ELEMENT.sub("", BASIS.sub("", text)) if re.search("[/%-]", text) else text
    text = re.sub(r"(?i)mol ?(\(\+\)|\(c\)|_?c|\+)", "mol+", text)
    text = re.sub(r"[\s._·*]+((?:100 ?)?[A-Za-z]+) ?-([123])$", r"/\1\2", text).removesuffix("1")
    text = re.sub(r"(?i)[\s_]per[\s_]|(?<=[a-z+])_(?=[a-z1])", "/", text)
    return re.sub(r"[\s.]", "", text).replace("μ", "u")


_UNITS_BY_KEY = {_make_unit_key(unit): unit for unit in UNIT_SIZES} | SYNONYMS
# Megagram and milligram differ only in case.
_UNITS_BY_LOWERCASE_KEY = {
    key.lower(): unit for key, unit in _UNITS_BY_KEY.items() if not unit.startswith("Mg")
}
# R's and other programs' column names keep no brackets or slashes: `mg.kg`, `mgkg`, `g_kg_1`.
_UNITS_BY_UNPUNCTUATED_KEY = {
    re.sub(r"[/+]", "", key): unit
    for key, unit in _UNITS_BY_LOWERCASE_KEY.items()
    if key.endswith(("kg", "100g"))
}


@lru_cache(maxsize=NAME_CACHE_SIZE)
def find_known_unit(text: str) -> str | None:
    """Return the standard spelling of a soil laboratory unit; None for any other text."""
    if len(text) > MAX_UNIT_LENGTH:
        return None
    key = _make_unit_key(text)
    unpunctuated_key = re.sub(r"[/+_-]", "", key.lower())
    return (
        _UNITS_BY_KEY.get(key)
        or _UNITS_BY_LOWERCASE_KEY.get(key.lower())
        or _UNITS_BY_UNPUNCTUATED_KEY.get(unpunctuated_key)
    )


def normalize_unit(unit: str) -> str:
    return find_known_unit(unit) or unit.strip()


def parse_unit(text: str) -> str | None:
    """Parse text where a unit is expected, such as in brackets. Unlisted ratios are accepted."""
    text = text.strip()
    return find_known_unit(text) or (
        text if GENERIC_UNIT.fullmatch(text) and AMOUNT_UNIT.match(text) else None
    )


@lru_cache(maxsize=NAME_CACHE_SIZE)
def split_header(header: str) -> tuple[str, str | None]:
    """Split a header into name and unit: `Clay %` gives `Clay` and `%`; `pH (H2O)` has no unit."""
    if len(header) > 10 * MAX_UNIT_LENGTH:
        return header, None
    normalized = header.translate(WIDE_BRACKETS)
    for bracket in BRACKETED_TEXT.finditer(normalized):
        name, suffix = normalized[: bracket.start()], normalized[bracket.end() :].rstrip("*")
        if unit := parse_unit(bracket[1]):
            return name + suffix, unit
        for part in (parts := [part.strip() for part in bracket[1].split(",")]):
            if unit := parse_unit(part):
                return (
                    f"{name} ({', '.join(text for text in parts if text != part)}){suffix}",
                    unit,
                )
    for separator in re.finditer(r"(?<=[^\s_,.:/-])(?:[\s_,.:-]+(?:in |/ )?|(?=%))", header):
        if unit := find_known_unit(header[separator.end() :]):
            return header if OSSL_CODE.search(header) else header[: separator.start()], unit
    if percent_prefix := re.fullmatch(r"% ?(\w.*)", header):
        return percent_prefix[1], "%"
    return header, None


def format_header(name: str, unit: str | None) -> str:
    """Return a header such as `clay (%)`, whether or not `name` already includes the unit."""
    bare_name, header_unit = split_header(name)
    if not unit or header_unit == normalize_unit(unit):
        return name
    return f"{bare_name} ({unit})"


@lru_cache(maxsize=NAME_CACHE_SIZE)
def make_property_key(name: str) -> str:
    """Return a lookup key that is equal for `clay`, `Clay` and `clay (%)`."""
    bare_name = normalize("NFKC", split_header(name)[0])
    # R reads `clay (%)` as `clay....`.
    return re.sub(r"[\s_()\[\]]|\.+$", "", bare_name).casefold()


class PropertyIndex:
    """A constant-time lookup of properties among `names`, for loops over columns."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names_by_key: dict[str, list[str]] = {}
        for name in names:
            self._names_by_key.setdefault(make_property_key(name), []).append(name)

    def find(self, name: str) -> str | None:
        """Return `name` if it is indexed, else the only name of the same property, else None."""
        matches = self._names_by_key.get(make_property_key(name), [])
        if name in matches:
            return name
        if len(matches) > 1:
            unit = split_header(name)[1]
            matches = [match for match in matches if split_header(match)[1] == unit]
        return matches[0] if len(matches) == 1 else None


def find_property(name: str, names: Collection[str]) -> str | None:
    """Return `name` if it is in `names`, else the only name of the same property, else None."""
    return name if name in names else PropertyIndex(names).find(name)


def get_conversion_factor(name: str, unit: str | None, target_unit: str | None) -> float:
    """Return the factor from `unit` to `target_unit`; 1 if either is None.

    Raises:
        InputError: If the units have different dimensions. The message names the property `name`.
    """
    if not unit or not target_unit:
        return 1.0
    (dimension, size), (target_dimension, target_size) = (
        UNIT_SIZES.get(normalize_unit(text), (_make_unit_key(text).casefold(), 1))
        for text in (unit, target_unit)
    )
    if dimension != target_dimension:
        raise InputError(
            "unit_conflict",
            f"{name!r} is in {target_unit}, and values in {unit} cannot be converted. "
            "Convert them, or use another property name.",
        )
    return size / target_size


def is_same_method(first_method: str | None, second_method: str | None) -> bool:
    """Return whether two laboratory methods differ only in spelling. None matches any method."""
    keys = {
        re.sub(r"[\s_-]", "", method).casefold()
        for method in (first_method, second_method)
        if method
    }
    return len(keys) < 2
