"""Shared path, query and body parameter types."""

from typing import Annotated

from fastapi import Path, Query
from pydantic import Field

from models_store.access.audit import MAX_REASON_LENGTH
from models_store.registry.model_registry import ALIAS_PATTERN, MODEL_PATTERN, REF_PATTERN

ModelName = Annotated[str, Path(pattern=MODEL_PATTERN, examples=["carbon"])]
AliasName = Annotated[str, Path(pattern=ALIAS_PATTERN, examples=["champion"])]
InstrumentName = Annotated[
    str, Path(pattern=r"^\S(.*\S)?$", max_length=64, examples=["field-unit-2"])
]
VersionRef = Annotated[
    str,
    Path(pattern=REF_PATTERN, description="A version number or an alias.", examples=["champion"]),
]
_REASON_DESCRIPTION = "Recorded in the audit log."
AuditReason = Annotated[
    str | None, Field(max_length=MAX_REASON_LENGTH, description=_REASON_DESCRIPTION)
]
AuditReasonQuery = Annotated[
    str | None, Query(max_length=MAX_REASON_LENGTH, description=_REASON_DESCRIPTION)
]
