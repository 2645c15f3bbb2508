"""Soil spectroscopy: from an instrument's files to calibrations that predict.

library = soilcal.read("library.csv", signal="absorbance")
model = soilcal.calibrate(library, ["SOC", "clay"])
table = model.predict(soilcal.read("new.csv", signal="absorbance"))
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from soilcal.core.errors import InputError

if TYPE_CHECKING:
    from soilcal.interface.calibration import calibrate, compare
    from soilcal.interface.catalogue import list_methods, list_presets
    from soilcal.interface.dataset import SoilDataset, read
    from soilcal.interface.model import SoilModel, load
    from soilcal.sklearn.spectral_regressor import SpectralRegressor

__all__ = [
    "InputError",
    "SoilDataset",
    "SoilModel",
    "SpectralRegressor",
    "calibrate",
    "compare",
    "list_methods",
    "list_presets",
    "load",
    "read",
]

# Public names are imported lazily, so that prediction does not pay for importing the fitting code.
_MODULE_BY_NAME = {
    "SoilDataset": "interface.dataset",
    "SoilModel": "interface.model",
    "SpectralRegressor": "sklearn.spectral_regressor",
    "calibrate": "interface.calibration",
    "compare": "interface.calibration",
    "list_methods": "interface.catalogue",
    "list_presets": "interface.catalogue",
    "load": "interface.model",
    "read": "interface.dataset",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'soilcal' has no attribute {name!r}")
    return getattr(import_module(f"soilcal.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
