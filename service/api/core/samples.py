"""The request schema of spectra sent as JSON."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from pydantic.config import JsonValue

from service.api.core.json_arrays import Spectrum, Wavelengths
from soilcal.core.grid import AxisUnit
from soilcal.core.results import Reason
from soilcal.core.spectra import Signal, Spectra
from soilcal.formats.tables.metadata.details import MAX_INSTRUMENT_LENGTH
from soilcal.model.calibration import Calibration
from soilcal.prediction.predict import PredictionOptions, ResultDict, predict_results

EXAMPLE: JsonValue = {
    "wavelengths": [350, 351, 352],
    "signal": "reflectance",
    "samples": [{"id": "A1", "spectrum": [0.08, 0.081, 0.083]}],
}

Instrument = Annotated[
    str | None,
    Field(
        min_length=1,
        max_length=MAX_INSTRUMENT_LENGTH,
        pattern=r"^[^\x00-\x20]([^\x00-\x1f]*[^\x00-\x20])?$",
        description="The instrument that made the scans. A per-scan instrument takes precedence.",
    ),
]


class JsonSample(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: str = Field(max_length=255)
    spectrum: Spectrum
    instrument: Instrument = None


class JsonSamples(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [EXAMPLE]})

    wavelengths: Wavelengths = Field(description="The band positions, in any order.")
    signal: Signal
    axis_unit: AxisUnit | None = None
    instrument: Instrument = None
    samples: list[JsonSample] = Field(min_length=1, fail_fast=True)

    def to_spectra(self) -> Spectra:
        """Return samples x bands spectra. Nulls and spectra of the wrong length become NaN."""
        band_count = len(self.wavelengths)
        values = np.full((len(self.samples), band_count), np.nan)
        for row, sample in zip(values, self.samples, strict=True):
            if len(sample.spectrum) == band_count:
                row[:] = sample.spectrum
        return Spectra.from_arrays(values, self.wavelengths, self.signal, self.axis_unit)

    def get_instruments(self, default: str | None) -> list[str | None]:
        """Return each sample's instrument, falling back to the body's and then to `default`."""
        return [sample.instrument or self.instrument or default for sample in self.samples]

    def predict(self, model: Calibration, options: PredictionOptions) -> list[ResultDict]:
        ids = [sample.id for sample in self.samples]
        return predict_results(model, ids, self.to_spectra(), options, self.find_length_errors())

    def find_length_errors(self) -> list[Reason | None]:
        """Return per sample a `length_mismatch` reason, or None if its length matches the axis."""
        band_count = len(self.wavelengths)
        message = "The spectrum has {} values, but the axis has {} bands."
        return [
            None
            if len(sample.spectrum) == band_count
            else Reason(
                code="length_mismatch", message=message.format(len(sample.spectrum), band_count)
            )
            for sample in self.samples
        ]
