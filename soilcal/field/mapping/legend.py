"""A map's legend: a small number of classes with round limits, and their colours."""

from itertools import pairwise

import numpy as np

from soilcal.core.numerics.arrays import Floats
from soilcal.field.mapping.schemas import LegendClass
from soilcal.report.templating import format_number

# Viridis: safe for colour-blind readers, and monotonic when printed in grey.
COLORS = ("#440154", "#443983", "#31688e", "#21918c", "#35b779", "#90d743", "#fde725")
STEP_MULTIPLIERS = np.array([1, 2, 2.5, 5, 10, 20])
TAIL_FRACTION = 0.02


def build_legend(values: Floats) -> list[LegendClass]:
    """Divide `values` into ascending classes with labels and colours; none if it is empty."""
    if not len(values):
        return []
    labels = [format_number(float(values[0]))]
    if limits := compute_class_limits(values):
        ranges = (f"{low:g} to {high:g}" for low, high in pairwise(limits))
        labels = [f"under {limits[0]:g}", *ranges, f"{limits[-1]:g} or more"]
    color_indices = np.linspace(0, len(COLORS) - 1, len(labels))
    return [
        LegendClass(lower=lower, label=label, color=COLORS[round(index)])
        for lower, label, index in zip([None, *limits], labels, color_indices, strict=True)
    ]


def compute_class_limits(values: Floats) -> list[float]:
    """Return the ascending limits between classes. The lowest and highest classes are unbounded."""
    low, high = np.quantile(values, [TAIL_FRACTION, 1 - TAIL_FRACTION])
    if high - low <= 1e-9 * abs(high):
        return []
    steps = 10 ** np.floor(np.log10((high - low) / len(COLORS))) * STEP_MULTIPLIERS
    step = steps[np.ceil(high / steps) - np.floor(low / steps) <= len(COLORS)][0]
    multiples = np.arange(np.floor(low / step) + 1, np.ceil(high / step))
    return [float(f"{multiple * step:.12g}") for multiple in multiples]
