"""The fitted linear model that PLSR, PCR and multi-task regression return."""

from typing import TYPE_CHECKING

from soilcal.core.numerics.arrays import Floats
from soilcal.methods.regression.regressor import Regression

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor


class LinearModel(Regression, record="LinearModel"):
    coefficients: Floats
    intercept: float

    def predict(self, x: Floats) -> Floats:
        return x @ self.coefficients + self.intercept

    def to_onnx(self, x: Tensor) -> Tensor:
        return x @ self.coefficients + self.intercept
