"""Digests of request content, by which a repeated Idempotency-Key is checked."""

import hashlib
from functools import partial
from typing import Any

import numpy as np
from pydantic import BaseModel
from pydantic_core import to_json

from soilcal.formats.unpack import Upload


def compute_fingerprint(content: Any) -> str:
    """Return the SHA-256 of what the client sent.

    Defaults, field order and stored formats do not enter it, so it is the same in every release.
    """
    return hashlib.sha256(to_json(_to_canonical(content))).hexdigest()


def _is_significant(model: BaseModel, name: str) -> bool:
    """Whether the field differs from its default, or is the `method` that selects the class."""
    field = type(model).model_fields[name]
    return field.is_required() or name == "method" or getattr(model, name) != field.default


def _to_canonical(value: Any) -> Any:
    match value:
        case Upload():
            with value.path.open("rb") as file:
                return value.name, hashlib.file_digest(file, "sha256").hexdigest()
        case np.ndarray():
            return hashlib.sha256(value).hexdigest()
        case BaseModel():
            names = filter(partial(_is_significant, value), value.model_fields_set)
            return _to_canonical({name: getattr(value, name) for name in names})
        case dict():
            return {name: _to_canonical(value[name]) for name in sorted(value)}
        case list():
            return [_to_canonical(item) for item in value]
    return value
