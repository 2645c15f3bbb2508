"""Shared parts of the jobs that predict stored spectra."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, SerializerFunctionWrapHandler, model_serializer, model_validator

from models_store.registry.model_registry import resolve_version
from models_store.store import Store
from models_store.tables.base import JsonObject
from soilcal.model.calibration import Calibration
from soilcal.prediction.predict import PredictionOptions


class PredictionJobSpec(BaseModel):
    """A spec whose JSON has the fields of `options` at the top level, and omits unset fields."""

    name: str | None = None
    options: PredictionOptions = PredictionOptions()
    """The options and reporting rules at the time of submission."""

    @model_validator(mode="before")
    @classmethod
    def _nest_options(cls, data: Any) -> Any:
        return data | {"options": data} if isinstance(data, dict) and "model" in data else data

    @model_serializer(mode="wrap")
    def _flatten_options(self, serialize: SerializerFunctionWrapHandler) -> JsonObject:
        data = {
            key: value for key, value in serialize(self).items() if key in self.model_fields_set
        }
        options = data.pop("options", {})
        return data | options


@contextmanager
def disable_garbage_collection() -> Iterator[None]:
    """Pause the cycle collector: results have no cycles, and it takes a third of a task's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def load_calibration(store: Store, options: PredictionOptions) -> Calibration:
    """Load the calibration of the version that `options` names."""
    with store.read() as session:
        blob = resolve_version(session, str(options.model), str(options.version)).blob
    return _load_cached_calibration(store, blob)


@lru_cache(maxsize=1)
def _load_cached_calibration(store: Store, blob: str) -> Calibration:
    """Cache across jobs: loading and preparing a local model takes a tenth of a batch's time."""
    return store.blobs.load_record(blob, Calibration)
