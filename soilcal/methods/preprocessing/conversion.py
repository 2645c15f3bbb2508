"""Helpers for the steps that depend on or convert the signal type."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from soilcal.core.band_map import BandMap
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.core.spectra import FULL_SCALE, Signal, convert_signal
from soilcal.methods.preprocessing.step import Layout, Linear, Operation

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor


class SignalConversion(Operation, record="SignalConversion"):
    signal: Signal
    to: Signal

    def apply(self, values: Floats) -> Floats:
        converted = convert_signal(values, self.signal, self.to)
        is_infinite = np.isinf(converted)
        return np.where(is_infinite, np.nan, converted) if is_infinite.any() else converted

    def to_onnx(self, values: Tensor) -> Tensor:
        if self.signal == self.to:
            return values
        if self.to == "absorbance":
            converted = np.log10(FULL_SCALE[self.signal]) - np.log10(values)
        else:
            converted = convert_signal(values, self.signal, self.to)
        return np.where(np.isfinite(converted), converted, np.nan)

    def get_required_bands(self, output_mask: Mask) -> Mask:
        return output_mask


def require_signal(layout: Layout, step_name: str) -> Signal:
    if layout.signal is None:
        raise InputError(
            "step_out_of_order",
            f"{step_name} needs reflectance or absorbance, but an earlier step, such as derivative "
            f"or snv, has transformed the signal. Move {step_name} before that step.",
        )
    return layout.signal


def fit_conversion(layout: Layout, target_signal: Signal) -> tuple[Operation, Layout]:
    signal = require_signal(layout, target_signal)
    output_layout = Layout(layout.grid, target_signal)
    if (signal == "absorbance") != (target_signal == "absorbance"):
        return SignalConversion(signal=signal, to=target_signal), output_layout
    factors = convert_signal(np.ones(len(layout.grid)), signal, target_signal)
    return Linear(band_map=BandMap.from_matrix(sparse.diags_array(factors))), output_layout
