"""Reading the axis of an array or frame, and attaching it to a transformer's output.

A scikit-learn pipeline passes only each step's output to the next step. An array has no column
names, and names cannot state a signal, so the output object itself carries its `Axis`.
"""

import re
from functools import lru_cache
from typing import Any

import numpy as np

from soilcal.formats.tables.spectra.bands import find_bands
from soilcal.sklearn.axis import Axis, build_axis

FRAME_ATTRIBUTE = "_soilcal_axis"
# scikit-learn's names for unnamed columns, and those of bands midway between two of them.
GENERATED_NAME = re.compile(r"x\d+(_x\d+)*")


class SpectraArray(np.ndarray):
    """An array of spectra with their axis. Selecting rows, copying and pickling keep the axis."""

    spectral_axis: Axis | None = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Return the results of arithmetic as plain arrays and scalars."""
        return array[()] if return_scalar else array.view(np.ndarray)

    def __getitem__(self, key: Any) -> Any:
        values = self.view(np.ndarray)[key]
        rows, *columns = key if isinstance(key, tuple) and key else (key,)
        keeps_columns = all(
            index is Ellipsis or (isinstance(index, slice) and index == slice(None))
            for index in columns
        )
        is_row_subset = rows is not None and keeps_columns and np.ndim(values) == 2
        return attach_axis(values, self.spectral_axis) if is_row_subset else values

    def copy(self, order: Any = "C") -> Any:
        return attach_axis(self.view(np.ndarray).copy(order), self.spectral_axis)

    def __reduce__(self) -> Any:
        return attach_axis, (self.view(np.ndarray), self.spectral_axis)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))


def attach_axis(container: Any, axis: Axis | None) -> Any:
    """Return `container`, an array or a frame, with `axis` attached."""
    if isinstance(container, np.ndarray):
        container = container.view(SpectraArray)
        container.spectral_axis = axis
    else:
        vars(container)[FRAME_ATTRIBUTE] = get_column_names(container), axis
    return container


def get_column_names(container: Any) -> tuple[str, ...] | None:
    """Return a frame's column labels as text, or None for an array."""
    columns = getattr(container, "columns", None)
    return None if columns is None else tuple(map(str, np.asarray(columns, dtype=object)))


def read_axis(container: Any) -> Axis | None:
    """Return the axis attached to `container`, else that of its column names, else None."""
    if isinstance(container, SpectraArray):
        return container.spectral_axis
    if (names := get_column_names(container)) is None:
        return None
    attached_names, axis = getattr(container, "__dict__", {}).get(FRAME_ATTRIBUTE, (None, None))
    return axis if attached_names == names else parse_column_names(names)


@lru_cache(maxsize=16)
def parse_column_names(names: tuple[str, ...]) -> Axis | None:
    """Return the axis if every name is a band's header, as in a file; otherwise None."""
    if any(map(GENERATED_NAME.fullmatch, names)):
        return None
    bands = find_bands(names)
    if bands is None or len(bands.columns) < len(names):
        return None
    return build_axis(bands.positions, bands.unit)


@lru_cache(maxsize=16)
def find_non_band_column(names: tuple[str, ...]) -> str | None:
    """Return a name, such as `clay`, that has another form than the band headers beside it."""
    if (bands := find_bands(names)) is None:
        return None
    forms = [re.sub(r"[\d.,]", "", name) for name in names]
    band_forms = {forms[column] for column in bands.columns}
    return next((n for n, form in zip(names, forms, strict=True) if form not in band_forms), None)
