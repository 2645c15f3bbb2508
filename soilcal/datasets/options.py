"""Request options for reading a dataset's files and values."""

from typing import Annotated

from pydantic import BaseModel, Field

from soilcal.formats.scans import ReadOptions

ShortText = Annotated[str, Field(min_length=1, max_length=255)]


class ValueOptions(BaseModel, extra="forbid"):
    units: dict[str, ShortText] = Field(
        default={}, description='Units by property, as JSON: {"SOC": "%"}.'
    )
    methods: dict[str, ShortText] = Field(
        default={}, description="Laboratory methods by property, as JSON."
    )
    mix_methods: bool = Field(
        default=False, description="Allow several laboratory methods for one property."
    )


class CoordinateOptions(BaseModel):
    crs: str | None = Field(
        default=None,
        max_length=64,
        description="The coordinate reference system, such as EPSG:32654.",
    )


class DatasetOptions(ReadOptions, ValueOptions, CoordinateOptions):
    reference_id_column: str | None = Field(
        default=None, description="The table's id column. Detected by default."
    )
    reference_sheet: str | None = Field(default=None, max_length=255)
    instrument: str | None = Field(
        default=None, max_length=64, description="The instrument that measured the spectra."
    )


class AddValuesOptions(ValueOptions, CoordinateOptions):
    id_column: str | None = Field(
        default=None, description="The table's id column. Detected by default."
    )
    sheet: str | None = Field(
        default=None, max_length=255, description="The workbook sheet to read."
    )
    reason: str | None = Field(default=None, max_length=1000)
