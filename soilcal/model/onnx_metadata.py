"""The metadata of an exported ONNX file. Building it does not import onnx."""

import json

import numpy as np
from pydantic import BaseModel, Field

from soilcal.core.grid import AxisUnit
from soilcal.core.results import Reason
from soilcal.core.spectra import Signal
from soilcal.core.verdict import Category
from soilcal.model.calibration import Calibration
from soilcal.model.main_reasons import MAIN_REASONS

EXPORT_COVERAGE = 0.9


class OnnxMetadata(BaseModel):
    """What an app needs to prepare the input of an ONNX file and to interpret its outputs."""

    model: str
    version: int
    wavelengths: list[float] = Field(description="The position of each input band, ascending.")
    axis_unit: AxisUnit
    signal: Signal
    used_bands: list[int] = Field(
        description="The indices of the bands that the model reads. The others may be NaN."
    )
    max_spacing: float = Field(
        description="The largest median band spacing, in `axis_unit`, of a scan that may be "
        "interpolated to `wavelengths`."
    )
    targets: list[str] = Field(description="The name of each output column.")
    units: list[str | None] = Field(description="The unit of each target.")
    verdicts: dict[str, Category] = Field(description="The fitness for use of each target.")
    coverage: float = Field(description="The nominal coverage of `lower` and `upper`.")
    reasons: list[Reason] = Field(description="The `reason` output indexes this list; 0 is none.")

    def to_properties(self) -> dict[str, str]:
        """Return the fields as ONNX metadata properties: strings unchanged, others as JSON."""
        return {
            key: value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
            for key, value in self.model_dump(mode="json").items()
        }


def build_onnx_metadata(calibration: Calibration, name: str, version: int) -> OnnxMetadata:
    mean, predictors = calibration.mean, calibration.predictors
    return OnnxMetadata(
        model=name,
        version=version,
        wavelengths=mean.grid.positions.tolist(),
        axis_unit=mean.grid.unit,
        signal=mean.signal,
        used_bands=np.flatnonzero(calibration.used_bands).tolist(),
        max_spacing=calibration.max_spacing,
        targets=list(predictors),
        units=[predictor.unit for predictor in predictors.values()],
        verdicts={
            name: target.verdict.category
            for name, target in calibration.description.targets.items()
        },
        coverage=EXPORT_COVERAGE,
        reasons=MAIN_REASONS,
    )
