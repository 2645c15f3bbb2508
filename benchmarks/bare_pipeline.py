"""The preprocessing of the models that MLServer serves. Its environment imports this file too."""

from scipy.ndimage import correlate1d
from scipy.signal import savgol_coeffs

WINDOW = 11
WEIGHTS = savgol_coeffs(WINDOW, 2, deriv=1, use="dot")


def preprocess(spectra, thinning):
    slopes = correlate1d(spectra, WEIGHTS)[:, WINDOW // 2 : -(WINDOW // 2)]
    slopes -= slopes.mean(axis=1, keepdims=True)
    return slopes[:, ::thinning] / slopes.std(axis=1, ddof=1, keepdims=True)
