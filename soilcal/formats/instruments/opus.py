"""Bruker OPUS files."""

from pathlib import Path
from typing import Any

import numpy as np
from brukeropus.file import read_opus

from soilcal.core.grid import AxisUnit
from soilcal.core.numerics.arrays import Floats
from soilcal.core.spectra import Signal
from soilcal.formats.instruments.instrument import Scan, damaged, make_counts_only_error
from soilcal.formats.scans import make_unsupported_signal_error

SIGNALS: dict[str, Signal] = {"a": "absorbance", "r": "reflectance", "logr": "absorbance"}
UNITS: dict[str, AxisUnit] = {"WN": "cm-1", "NM": "nm"}


def recognises(start: bytes) -> bool:
    return start.startswith(b"\x0a\x0a\xfe\xfe")


def read(path: Path) -> list[Scan]:
    try:
        with np.errstate(all="ignore"):
            opus = read_opus(path)
            end = max(block["start"] + block["size"] for block in opus.directory.toc)
            scans = _read_spectra(opus)
    except Exception as error:  # The library has no error of its own.
        raise damaged("its blocks cannot be read") from error
    if end > path.stat().st_size or not opus.all_data_keys:
        raise damaged("it ends early")
    if not scans and "t" in opus.all_data_keys:
        raise make_unsupported_signal_error("transmittance")
    if not scans:
        raise make_counts_only_error("it has no absorbance or reflectance block")
    return scans


def _read_spectra(opus: Any) -> list[Scan]:
    """Read the first quantity of SIGNALS that the file has.

    A series block holds several measurements. Single blocks of one quantity are processing stages
    of one measurement, and the library lists the latest first.
    """
    for quantity, signal in SIGNALS.items():
        for key in opus.series_keys:
            if key.rstrip("_0123456789") == quantity:
                series = getattr(opus, key)
                # The library applies the scale factor to single blocks only.
                scale_factors = np.reshape(series.params.csf, (-1, 1))
                return [_make_scan(series, series.y * scale_factors, signal)]
        if quantity in opus.data_keys:
            block = getattr(opus, quantity)
            return [_make_scan(block, block.y, signal)]
    return []


def _make_scan(block: Any, values: Floats, signal: Signal) -> Scan:
    positions = np.asarray(block.x, np.float64)
    if values.shape[-1] != len(positions):
        raise ValueError("the block is shorter than its parameters say")
    return Scan(positions, np.asarray(values, np.float64), signal, UNITS[block.params.dxu])
