"""Conversion of exceptions to RFC 9457 problem documents, or to Open Inference Protocol errors."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, NamedTuple

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import exc
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from models_store.errors import (
    ConflictError,
    DamagedBlobError,
    ForbiddenError,
    NotFoundError,
    QuotaError,
    is_database_unavailable,
    is_disk_full,
)
from soilcal.core.errors import InputError, LimitError
from worker.runtime.child_process import ChildDiedError

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
STATUS_BY_ERROR_TYPE = {
    DamagedBlobError: 500,
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    LimitError: 413,
    QuotaError: 429,
    InputError: 422,
}
MAX_FIELD_ERRORS = 10
INFERENCE_PREFIX = "/v2"


class FieldError(BaseModel):
    field: str
    message: str


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="A stable, machine-readable error code.")
    detail: str = Field(description="A human-readable cause and remedy.")
    errors: list[FieldError] = []


class InferenceError(BaseModel):
    """The error format of the Open Inference Protocol, for all paths under `INFERENCE_PREFIX`."""

    error: str


INFERENCE_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"description": "An Open Inference Protocol error", "model": InferenceError}
    for status in ("4XX", "5XX")
}


class HttpError(HTTPException):
    """An HTTP-level error with a status and a stable error code."""

    def __init__(
        self, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status, detail, headers)
        self.code = code


class Failure(NamedTuple):
    problem: Problem
    headers: Mapping[str, str] | None


def _make_failure(
    status: int,
    code: str,
    detail: str,
    headers: Mapping[str, str] | None = None,
    errors: Iterable[FieldError] = (),
) -> Failure:
    title = HTTPStatus(status).phrase
    detail = detail.encode(errors="replace").decode()
    problem = Problem(title=title, status=status, code=code, detail=detail, errors=list(errors))
    return Failure(problem, headers)


@contextmanager
def as_request_errors(get_location: Callable[[object], str] | None = None) -> Iterator[None]:
    """Re-raise a pydantic `ValidationError` as a 422 request error.

    `get_location` maps a field name to its location in the request, such as "query".
    """
    try:
        yield
    except ValidationError as error:
        errors = error.errors(include_input=False)
        if get_location:
            for field_error in errors:
                field_error["loc"] = (get_location(field_error["loc"][0]), *field_error["loc"])
        raise RequestValidationError(errors) from error


def _make_field_error(error: Mapping[str, Any]) -> FieldError:
    # The input is not echoed: it may be a whole spectrum, or a NaN that JSON cannot hold.
    message = error["msg"].removeprefix("Value error, ")
    return FieldError(field=".".join(map(str, error["loc"])) or "body", message=message)


def _convert_error(error: Exception) -> Failure:
    match error:
        case InputError():
            status = next(
                code
                for error_type, code in STATUS_BY_ERROR_TYPE.items()
                if isinstance(error, error_type)
            )
            headers = (
                {"Retry-After": str(error.retry_seconds)} if isinstance(error, QuotaError) else {}
            )
            return _make_failure(status, error.code, error.detail, headers)
        case RequestValidationError():
            errors = [
                _make_field_error(field_error) for field_error in error.errors()[:MAX_FIELD_ERRORS]
            ]
            detail = "; ".join(
                f"{field_error.field}: {field_error.message}" for field_error in errors
            )
            return _make_failure(422, "invalid_request", detail, errors=errors)
        case HTTPException():
            code = getattr(error, "code", HTTPStatus(error.status_code).name.lower())
            return _make_failure(error.status_code, code, error.detail, error.headers)
        case ClientDisconnect():
            return _make_failure(
                400, "incomplete_request", "The request body is incomplete. Send it again."
            )
        case _ if is_disk_full(error):
            detail = (
                "The server's disk is full, so nothing was stored. An admin can delete what is no "
                "longer needed, and run `soilcal clean`."
            )
            return _make_failure(507, "disk_full", detail, {"Retry-After": "60"})
        case exc.IntegrityError():
            return _make_failure(
                409, "conflict", "A concurrent request changed this resource. Try again."
            )
        case _ if is_database_unavailable(error):
            detail = "The database is unavailable. Try again shortly."
            return _make_failure(503, "database_unavailable", detail, {"Retry-After": "2"})
        case ChildDiedError():
            detail = f"{error} Try again, or send less at a time."
            return _make_failure(503, "reader_died", detail, {"Retry-After": "2"})
    return _make_failure(500, "internal_error", "Internal server error. See the server log.")


async def handle_error(request: Request, error: Exception) -> Response:
    problem, headers = _convert_error(error)
    if problem.status >= 500:
        log.error("request failed", exc_info=error)
    if f"{request.scope['path']}/".startswith(f"{INFERENCE_PREFIX}/"):
        body = InferenceError(error=problem.detail).model_dump_json()
        return Response(body, problem.status, headers, "application/json")
    return Response(problem.model_dump_json(), problem.status, headers, MEDIA_TYPE)


def register_error_handlers(app: FastAPI) -> None:
    """Replace FastAPI's default handlers. Other exceptions propagate to `RequestMiddleware`."""
    for error_type in (HTTPException, RequestValidationError):
        app.add_exception_handler(error_type, handle_error)
