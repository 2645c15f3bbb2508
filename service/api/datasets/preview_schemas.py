"""Request and response schemas of the inspection and preview endpoints."""

from pydantic import BaseModel, Field

from service.api.core.uploads import File, Form
from soilcal.core.grid import AxisUnit
from soilcal.core.spectra import Signal
from soilcal.formats.scans import ReadOptions
from soilcal.methods.preprocessing import AnyStep


class InspectionForm(Form, ReadOptions):
    file: list[File]


class PreviewRequest(BaseModel, extra="forbid"):
    preprocess: list[AnyStep] = Field(max_length=20, examples=[[{"method": "snv"}]])


class PreviewSpectrum(BaseModel):
    id: str
    values: list[float | None]


class SpectraPreview(BaseModel):
    positions: list[float]
    cuts: list[int] = Field(description="The indices of the positions that follow a gap.")
    axis_unit: AxisUnit
    signal: Signal | None = Field(description="Null after a step such as a derivative.")
    spectra: list[PreviewSpectrum]
