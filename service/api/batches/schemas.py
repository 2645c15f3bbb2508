"""Request and response schemas for batches. Subprocesses import this, so it avoids FastAPI."""

from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from models_store.quality.addenda import Addendum
from models_store.quality.control_charts import CheckScan
from models_store.results.batches import BatchOverview
from service.api.core.samples import JsonSample, JsonSamples
from service.api.stored_predictions.schemas import ModelChoice, PredictionSummary
from soilcal.formats.tables.metadata.details import (
    KEYS_FIELD,
    LOCATION_FIELDS,
    FreeFormMetadata,
    SampleMetadata,
)


class BatchOptions(ModelChoice):
    """The batch-level request fields, shared by the JSON body and the multipart form."""

    name: str | None = Field(default=None, max_length=255, description="Such as an order number.")

    def extract_options(self) -> BatchOptions:
        """Return a subclass's options without its spectra, preserving which fields were set."""
        provided = self.model_dump(include=set(BatchOptions.model_fields), exclude_unset=True)
        return BatchOptions(**provided)


def _parse_number_or_text(value: Any, parse_number: ValidatorFunctionWrapHandler) -> Any:
    """Keep a value that is not a number as text, so that only its own sample is flagged."""
    try:
        return str(value) if isinstance(value, bool) else parse_number(value)
    except ValidationError:
        return str(value)


LocationValue = Annotated[float | None, WrapValidator(_parse_number_or_text)]


class BatchSample(JsonSample):
    """One scan. An invalid position or depth gives its result `bad_position` or `bad_depth`."""

    model_config = ConfigDict(allow_inf_nan=False)

    longitude: LocationValue = None
    latitude: LocationValue = None
    depth_top_cm: LocationValue = None
    depth_bottom_cm: LocationValue = None
    metadata: FreeFormMetadata = Field(default_factory=dict)
    idempotency_key: str | None = Field(
        None,
        min_length=1,
        max_length=255,
        pattern=r"^[^\x00-\x1f]*$",
        description="A sample whose key this client has sent before is not stored again.",
    )

    def get_details(self) -> SampleMetadata:
        details = {
            name: value for name in LOCATION_FIELDS if (value := getattr(self, name)) is not None
        }
        if self.metadata:
            details["metadata"] = self.metadata
        if self.idempotency_key:
            details[KEYS_FIELD] = [self.idempotency_key]
        return details


class BatchRequest(JsonSamples, BatchOptions):
    model_config = ConfigDict(json_schema_extra=None)

    samples: list[BatchSample] = Field(min_length=1, fail_fast=True)  # type: ignore[assignment]


class BatchIdentity(BaseModel):
    """The content that is compared when an `Idempotency-Key` is reused."""

    options: BatchOptions
    body_fingerprint: str


class SkippedSample(BaseModel):
    """A sample that a request did not store, and the result that has its key."""

    index: int = Field(description="The sample's zero-based index in the request's `samples`.")
    idempotency_key: str
    batch: str
    position: int = Field(description="The result's zero-based index in `batch`.")
    job: str = Field(description="The job of `batch`.")
    stored: bool = Field(description="False while `job` is unfinished, and so may still fail.")


class BatchSource(BaseModel):
    instrument: str | None
    version: int
    samples: int


# A field with the name of a `Batch` column is filled from that column.
class BatchResource(PredictionSummary, BatchOverview):
    name: str | None
    client: str
    key_id: str
    sources: list[BatchSource] = Field(description="The version used for each instrument.")
    units: dict[str, str | None] = Field(description="The unit of each predicted property.")
    signals: list[CheckScan] = Field([], description="Its check scans that violated a run rule.")
    standing_signals: list[CheckScan] = Field(
        [], description="Signals of earlier batches that were standing when this one finished."
    )
    addenda: list[Addendum] = Field([], description="Later events, oldest first.")
