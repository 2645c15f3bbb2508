"""Matplotlib plots of datasets, models and comparisons. Install them with `soilcal[plot]`.

Each function draws on `ax`, or on a new figure if it is None, and returns the axes.
"""

from soilcal.plots.comparison import plot_comparison
from soilcal.plots.dataset import plot_scores, plot_spectra
from soilcal.plots.model import plot_predictions, plot_selected_bands, plot_selector_trace

__all__ = [
    "plot_comparison",
    "plot_predictions",
    "plot_scores",
    "plot_selected_bands",
    "plot_selector_trace",
    "plot_spectra",
]
