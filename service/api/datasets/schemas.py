"""Request and response schemas of the dataset endpoints."""

from datetime import datetime

from fastapi import Response
from pydantic import Field

from models_store.registry.datasets import DatasetOverview
from service.api.core.uploads import File, Form
from soilcal.datasets.derivation import DatasetEdits
from soilcal.datasets.options import AddValuesOptions, DatasetOptions


class DatasetForm(Form, DatasetOptions):
    file: list[File]
    references: File | None = Field(
        default=None, description="A table of laboratory values, joined on sample id."
    )
    name: str | None = Field(default=None, max_length=255)


class ReferencesForm(Form, AddValuesOptions):
    file: list[File] = Field(max_length=1)
    name: str | None = Field(default=None, max_length=255)


class DerivationRequest(DatasetEdits):
    parents: list[str] = Field(
        min_length=1, max_length=50, description="Dataset ids. Several datasets are merged."
    )
    name: str | None = Field(default=None, max_length=255)


class DatasetResource(DatasetOverview):
    id: str
    name: str
    client: str
    parents: list[str] = Field(description="The datasets that it was derived from.")
    reason: str | None
    created_at: datetime


def set_dataset_location(response: Response, dataset: DatasetResource) -> DatasetResource:
    """Set the `Location` header of a 201 response, and return `dataset` as its body."""
    response.headers["Location"] = f"/v1/datasets/{dataset.id}"
    return dataset
