"""Route classes that check the key, query names, body size and quotas before reading the body."""

from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from inspect import signature
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response, Security
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.types import Receive, Scope, Send

from models_store.access.keys import Identity, Role
from models_store.jobs.quotas import get_available_bytes
from service.api.core.app_state import get_app_state, make_unauthorized_error
from service.api.core.concurrency_limits import (
    MAX_INLINE_BODY_BYTES,
    current_available_bytes,
    current_receive,
)
from service.api.core.errors import HttpError
from service.api.core.request_body import SizeLimitedRequest, get_body_limit

MULTIPART = "multipart/form-data"

RouteHandler = Callable[[Request], Coroutine[Any, Any, Response]]


bearer_scheme = HTTPBearer(scheme_name="key", auto_error=False)
# For OpenAPI only: FastAPI reads the body before it resolves dependencies.
BEARER_DEPENDENCIES = [Security(bearer_scheme)]

# Every authenticated route passes one of these as `openapi_extra`, to enforce and document it.
PREDICT: dict[str, Any] = {"x-role": "predict"}
CALIBRATE: dict[str, Any] = {"x-role": "calibrate"}
ADMIN: dict[str, Any] = {"x-role": "admin"}


def is_multipart(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith(MULTIPART)


class AuthenticatedRoute(APIRoute):
    """A route that authorizes the caller and applies its limits before reading the body."""

    is_read_only = False

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Release the request's resources only after the last byte of the response.
        async with AsyncExitStack() as scope["exit_stack"]:
            await super().handle(scope, receive, send)

    def get_route_handler(self) -> RouteHandler:
        return self.wrap_handler(super().get_route_handler())

    def wrap_handler(self, handler: RouteHandler) -> RouteHandler:
        extra = self.openapi_extra or {}
        role = extra["x-role"]
        accepts_uploads = MULTIPART in extra.get("requestBody", {}).get("content", {})
        accepts_spectra = extra.get("x-takes-spectra", False)
        documented_names = {
            parameter["name"]
            for parameter in extra.get("parameters", ())
            if parameter["in"] == "query"
        }
        query_names = _collect_query_names(self.dependant) | documented_names
        is_stream = self.is_sse_stream

        async def handle_request(request: Request) -> Response:
            state, exit_stack = get_app_state(request), request.scope["exit_stack"]
            request.scope["caller"] = caller = await _authorize_request(request, role)
            if request.scope["query_string"]:
                _check_query_names(request, query_names)
            has_files = accepts_uploads and is_multipart(request)
            limited_request = SizeLimitedRequest(
                request, *get_body_limit(state.settings, has_files, accepts_spectra)
            )

            limiter = state.admission.admit_request(
                caller.client, "streams" if is_stream else "requests", exit_stack
            )
            if has_files or not limited_request.is_declared_within(MAX_INLINE_BODY_BYTES):
                await exit_stack.enter_async_context(limiter.upload_slots)
            if not (is_stream or self.is_read_only):
                await exit_stack.enter_async_context(limiter.request_slots)
                if request.method in ("POST", "PUT", "PATCH"):
                    await _prepare_storage(request, accepts_uploads)
            current_receive.set(request.receive)
            return await handler(limited_request)

        return handle_request


class ReadOnlyRoute(AuthenticatedRoute):
    """A route that stores nothing, and so needs neither a request slot nor a storage quota."""

    is_read_only = True


class FastPathRoute(ReadOnlyRoute):
    """A read-only route whose endpoint takes only the request.

    It is served as a plain Starlette route, since FastAPI's handler costs more than a prediction.
    """


class FastPathEndpoint:
    """The ASGI application of a `FastPathRoute`."""

    def __init__(self, route: FastPathRoute) -> None:
        parameter_names = list(signature(route.endpoint).parameters)
        if route.dependencies != BEARER_DEPENDENCIES or parameter_names != ["request"]:
            raise TypeError(f"The fast path route {route.path} cannot have dependencies")
        self._route, self._handler = route, route.wrap_handler(route.endpoint)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["route"] = self._route
        async with AsyncExitStack() as scope["exit_stack"]:
            response = await self._handler(Request(scope, receive))
            await response(scope, receive, send)


def create_router(
    prefix: str, tag: str, route_class: type[AuthenticatedRoute] = AuthenticatedRoute
) -> APIRouter:
    """Create a router whose routes require an API key."""
    return APIRouter(
        prefix=prefix, tags=[tag], route_class=route_class, dependencies=BEARER_DEPENDENCIES
    )


async def release_request_slot(request: Request) -> None:
    """Let the client's other requests run during a slow download, which still counts as open."""
    scope = request.scope
    await scope["exit_stack"].aclose()
    admission = get_app_state(request).admission
    admission.admit_request(scope["caller"].client, "requests", scope["exit_stack"])


async def _prepare_storage(request: Request, accepts_uploads: bool) -> None:
    """Set the client's storage limit, and protect the request's blobs from garbage collection."""
    store, scope = get_app_state(request).store, request.scope
    # Reject only uploads this early: an admin needs the other routes to free a full disk.
    require_space = accepts_uploads and "idempotency-key" not in request.headers
    available_bytes = await run_in_threadpool(
        get_available_bytes, store, scope["caller"].client, require_space
    )
    current_available_bytes.set(available_bytes)
    with suppress(OSError):  # If this fails, no blob can be written either.
        scratch = contextmanager_in_threadpool(store.blobs.open_scratch_directory())
        await scope["exit_stack"].enter_async_context(scratch)


def _check_query_names(request: Request, allowed_names: set[str]) -> None:
    if unknown_names := request.query_params.keys() - allowed_names:
        name_list = ", ".join(sorted(allowed_names)) or "none"
        detail = f"Unknown query parameter {min(unknown_names)!r}. This route takes: {name_list}."
        raise HttpError(422, "invalid_request", detail)


def _collect_query_names(dependant: Any) -> set[str]:
    direct_names = {
        name
        for parameter in dependant.query_params
        for name in getattr(parameter.field_info.annotation, "model_fields", [parameter.alias])
    }
    return direct_names.union(*map(_collect_query_names, dependant.dependencies))


async def _authorize_request(request: Request, role: Role) -> Identity:
    if not (bearer := await bearer_scheme(request)):
        detail = "Send your key as 'Authorization: Bearer KEY'."
        raise make_unauthorized_error("key_required", detail)
    caller = await get_app_state(request).identity_cache.get(bearer.credentials.strip())
    if not caller.has_role(role):
        detail = f"This route requires the role {role!r}, but the key has {caller.role!r}."
        raise HttpError(403, "forbidden", detail)
    return caller


async def _get_caller(request: Request) -> Identity:
    return request.scope["caller"]


CallerDep = Annotated[Identity, Depends(_get_caller)]
