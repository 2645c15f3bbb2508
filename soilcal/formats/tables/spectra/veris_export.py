"""Detection of the field spectra export of a Veris spectrophotometer."""

from collections.abc import Iterable

import numpy as np

from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.formats.tables.headers import normalize_header

# The manual gives both.
NO_DATA = (-1.0, -1.5)
LABELS = {"ec sh", "ec dp", "spec t", "ctrl t", "spec h", "aux te", "aux hu", "vsh", "vdp"}


def is_field_spectra(headers: Iterable[str]) -> bool:
    """Require three Veris labels, as the two conductivity columns may be joined to any table."""
    return len(LABELS.intersection(map(normalize_header, headers))) >= 3


def mask_no_data(values: Floats) -> Mask:
    """Replace no-data markers in `values` with NaN, in place, and return their mask."""
    markers = np.isin(values, NO_DATA)
    values[markers] = np.nan
    return markers
