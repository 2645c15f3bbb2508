"""Every method as a scikit-learn transformer, selector, regressor, outlier detector or splitter.

    from sklearn.pipeline import make_pipeline
    from soilcal.sklearn import CARS, PLSR, SNV, SavitzkyGolay

    make_pipeline(SavitzkyGolay(window=11, derivative=1), SNV(), CARS(), PLSR()).fit(X, y)

X is an array, or a frame whose column names are wavelengths. Parameters have the recipe's names
and defaults.
"""

from soilcal.sklearn.factory import build_estimator_classes
from soilcal.sklearn.spectral_regressor import SpectralRegressor
from soilcal.sklearn.splitters import SPXY, KennardStone

# Editors read these classes from __init__.pyi. To update it:
# python -m tests.soilcal.sklearn.make_stub
_CLASSES = build_estimator_classes()
globals().update(_CLASSES)

__all__ = ["SPXY", "KennardStone", "SpectralRegressor"]
__all__ += _CLASSES
