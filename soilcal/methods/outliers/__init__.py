"""Rules that remove outlying calibration samples."""

from typing import Annotated

from pydantic import Field

from soilcal.methods.outliers.boxplot import Boxplot
from soilcal.methods.outliers.mahalanobis import Mahalanobis

AnyOutlierRule = Annotated[Mahalanobis | Boxplot, Field(discriminator="method")]
