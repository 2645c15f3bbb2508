"""Names of sampling sites. Within a run, a name permanently identifies one position."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

# Longitude, latitude and the reading's id.
SitePosition = tuple[float, float, str]
SITE_NAME_PATTERN = re.compile(r"site[-_ ]*0*(\d+)", re.IGNORECASE)


class Site(NamedTuple):
    sample_id: str
    longitude: float
    latitude: float
    reading_id: str


def assign_site_names(
    positions: Iterable[SitePosition], existing_sites: Mapping[str, SitePosition]
) -> dict[str, SitePosition]:
    """Name each position. One that was proposed before keeps its name; a new one is numbered."""
    names = {position: name for name, position in existing_sites.items()}
    return {
        names.setdefault(position, f"site-{len(names) + 1}"): position for position in positions
    }


def normalize_site_name(name: str) -> str:
    """Convert a variant spelling, such as `Site 07`, to the proposed name, `site-7`."""
    match = SITE_NAME_PATTERN.fullmatch(name.strip())
    return f"site-{match[1]}" if match else name
