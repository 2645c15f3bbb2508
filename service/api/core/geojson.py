"""Schemas of the GeoJSON responses, for the OpenAPI document. The writers do not use them."""

from typing import Literal

from pydantic import BaseModel, Field

from soilcal.core.results import Status

Position = tuple[float, float]


class GeoJsonModel(BaseModel, defer_build=True):
    pass


class Point(GeoJsonModel):
    type: Literal["Point"]
    coordinates: Position = Field(description="Longitude and latitude, in WGS84.")


class Polygon(GeoJsonModel):
    type: Literal["Polygon"]
    coordinates: list[list[Position]]


class MultiPolygon(GeoJsonModel):
    type: Literal["MultiPolygon"]
    coordinates: list[list[list[Position]]]


class Feature(GeoJsonModel):
    type: Literal["Feature"]


class FeatureCollection(GeoJsonModel):
    type: Literal["FeatureCollection"]


class ResultProperties(GeoJsonModel, extra="allow"):
    """A result as flat columns, with the sample's metadata.

    Each predicted property NAME adds `NAME`, `NAME_lower`, `NAME_upper`, `NAME_unit`,
    `NAME_status` and `NAME_reported`.
    """

    __pydantic_extra__: dict[str, str | float | bool | None] = Field(init=False)

    sample_id: str
    status: Status
    reasons: str = Field(description="Reason codes, separated by a semicolon and a space.")
    message: str
    longitude: float | None
    latitude: float | None
    depth_top_cm: float | None
    depth_bottom_cm: float | None
    model: str | None
    version: int | None
    instrument: str | None


class ResultFeature(Feature):
    geometry: Point | None
    properties: ResultProperties


class ResultFeatures(FeatureCollection):
    features: list[ResultFeature]


class SiteProperties(GeoJsonModel):
    sample_id: str
    longitude: float
    latitude: float
    reading_id: str


class SiteFeature(Feature):
    geometry: Point
    properties: SiteProperties


class SiteFeatures(FeatureCollection):
    features: list[SiteFeature]


class ZoneProperties(GeoJsonModel, extra="allow"):
    """A zone as flat columns. `rates` adds `rate` and `rate_unit`.

    Each property NAME adds `NAME`, `NAME_lower`, `NAME_upper`, `NAME_unit` and, if it has a stock,
    `NAME_t_ha`.
    """

    __pydantic_extra__: dict[str, str | float | None] = Field(init=False)

    zone: int
    area_ha: float
    model: str
    version: int


class ZoneFeature(Feature):
    geometry: Polygon | MultiPolygon
    properties: ZoneProperties


class ZoneFeatures(FeatureCollection):
    features: list[ZoneFeature]
