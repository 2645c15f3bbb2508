"""Validation schemes. To add one, write its module here and add its class to `AnyScheme`."""

from typing import Annotated

from pydantic import Field

from soilcal.methods.validation.bootstrap import Bootstrap
from soilcal.methods.validation.column import ByColumn
from soilcal.methods.validation.dataset import OnDataset
from soilcal.methods.validation.holdout import Holdout
from soilcal.methods.validation.kfold import KFold
from soilcal.methods.validation.loo import LeaveOneOut

AnyScheme = Annotated[
    KFold | LeaveOneOut | Holdout | Bootstrap | ByColumn | OnDataset, Field(discriminator="method")
]
