"""Band selectors. To add one, write its module here and add its class to `AnySelector`."""

from typing import Annotated

from pydantic import Field

from soilcal.methods.selection.aco import Aco
from soilcal.methods.selection.boruta import Boruta
from soilcal.methods.selection.cars import Cars
from soilcal.methods.selection.correlation import Correlation
from soilcal.methods.selection.frfs import Frfs
from soilcal.methods.selection.ga import Ga
from soilcal.methods.selection.ise import Ise
from soilcal.methods.selection.rfe import Rfe
from soilcal.methods.selection.spa import Spa
from soilcal.methods.selection.uve import Uve
from soilcal.methods.selection.vip import Vip

AnySelector = Annotated[
    Cars | Vip | Uve | Ise | Spa | Correlation | Boruta | Ga | Aco | Rfe | Frfs,
    Field(discriminator="method"),
]
