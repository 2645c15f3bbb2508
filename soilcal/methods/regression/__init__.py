"""Regressors. To add one, write its module here and add its class to `AnyRegressor`."""

from typing import Annotated

from pydantic import Field

from soilcal.methods.regression.cubist.regressor import Cubist
from soilcal.methods.regression.gaussian_process.local_regressor import LocalGaussianProcess
from soilcal.methods.regression.gaussian_process.regressor import GaussianProcess
from soilcal.methods.regression.local_pls.regressor import LocalPlsr
from soilcal.methods.regression.multitask.regressor import Multitask
from soilcal.methods.regression.pcr.regressor import Pcr
from soilcal.methods.regression.pls.regressor import Plsr
from soilcal.methods.regression.random_forest.regressor import RandomForest

AnyRegressor = Annotated[
    Plsr
    | Pcr
    | Cubist
    | RandomForest
    | LocalPlsr
    | Multitask
    | GaussianProcess
    | LocalGaussianProcess,
    Field(discriminator="method"),
]
