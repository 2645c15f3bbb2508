"""Spectral preprocessing steps."""

from typing import Annotated

from pydantic import Field

from soilcal.methods.preprocessing.absorbance import Absorbance
from soilcal.methods.preprocessing.continuum_removal import ContinuumRemoval
from soilcal.methods.preprocessing.derivative import Derivative
from soilcal.methods.preprocessing.detrend import Detrend
from soilcal.methods.preprocessing.exclude import Exclude
from soilcal.methods.preprocessing.msc import Msc
from soilcal.methods.preprocessing.normalize import Normalize
from soilcal.methods.preprocessing.reflectance import Reflectance
from soilcal.methods.preprocessing.resample import Resample
from soilcal.methods.preprocessing.savgol import Savgol
from soilcal.methods.preprocessing.snv import Snv
from soilcal.methods.preprocessing.splice import Splice
from soilcal.methods.preprocessing.standardize import Standardize
from soilcal.methods.preprocessing.trim import Trim
from soilcal.methods.preprocessing.trim_noise import TrimNoise

AnyStep = Annotated[
    Absorbance
    | Reflectance
    | Trim
    | TrimNoise
    | Exclude
    | Splice
    | Resample
    | Savgol
    | Derivative
    | Snv
    | Msc
    | Detrend
    | Normalize
    | ContinuumRemoval
    | Standardize,
    Field(discriminator="method"),
]
Steps = Annotated[list[AnyStep], Field(max_length=20)]
