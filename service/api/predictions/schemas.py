"""Request and response schemas of synchronous predictions."""

from dataclasses import replace

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_json

from models_store.registry.model_registry import CHAMPION, MODEL_PATTERN, REF_PATTERN
from service.api.core.samples import Instrument
from soilcal.core.results import Reason, Result
from soilcal.prediction.predict import PredictionOptions, ResultDict


class PredictionSettings(BaseModel):
    """The parameters that `/predict` and the Open Inference Protocol share."""

    model_config = ConfigDict(frozen=True)

    coverage: float = Field(default=0.9, gt=0, lt=1)
    extrapolate: bool = Field(default=False, description="Also return values for rejected spectra.")
    instrument: Instrument = None

    def apply_to(self, options: PredictionOptions) -> PredictionOptions:
        if (options.coverage, options.extrapolate) == (self.coverage, self.extrapolate):
            return options
        return replace(options, coverage=self.coverage, extrapolate=self.extrapolate)


class PredictParams(PredictionSettings):
    """The path and query parameters of a prediction."""

    name: str = Field(pattern=MODEL_PATTERN, examples=["carbon"])
    version: str = Field(default=CHAMPION, pattern=REF_PATTERN, description="A number or an alias.")


class PredictResponse(BaseModel):
    model: str
    version: int = Field(description="The first result's version. It may differ by instrument.")
    results: list[Result]
    warnings: list[Reason] = Field(description="Assumptions and omissions in reading the files.")


def serialize_response(
    params: PredictParams, results: list[ResultDict], warnings: list[Reason]
) -> bytes:
    """Serialize `results` as a `PredictResponse`, without the cost of validation."""
    version = results[0]["version"]
    return to_json(
        {"model": params.name, "version": version, "results": results, "warnings": warnings}
    )
