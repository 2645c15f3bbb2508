"""FastAPI application factories: a full server, and a lazily loaded one for a single command."""

import gc
import sys
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import ExitStack, asynccontextmanager, closing
from functools import cache
from typing import Any

from fastapi import APIRouter, FastAPI
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Lifespan, Receive, Scope, Send

from models_store.access.keys import Identity
from models_store.store import Store
from service.api.core.app_state import AppState
from service.api.core.auth import FastPathEndpoint, FastPathRoute
from service.api.core.cors import add_cors_middleware
from service.api.core.errors import register_error_handlers
from service.api.core.middleware import RequestMiddleware
from service.api.core.openapi import describe_problem_responses
from service.api.core.process_pool import ProcessPool
from service.api.routers import ENDPOINT_MODULES, import_routers, sort_modules_for_path

SUMMARY = "Calibrations from a soil laboratory's spectra, and predictions from them."
# The longest wait of the event loop for the GIL after another thread has acquired it.
GIL_SWITCH_SECONDS = 0.0005


def create_app(
    store: Store, workers: int, local_keys: Mapping[str, Identity] | None = None
) -> FastAPI:
    """Create the server application. `local_keys` maps unstored secrets to their identities."""
    from threadpoolctl import threadpool_limits

    from service.api.core.background import run_background_services
    from soilcal.model.calibration import warm_up_kernels

    @asynccontextmanager
    async def run_lifespan(app: FastAPI) -> AsyncIterator[None]:
        process_pool = ProcessPool(store.settings.niceness, store.settings.reader_timeout_seconds)
        # Requests are small and concurrent, so BLAS threads would only contend.
        with (
            run_background_services(store, workers) as wake_workers,
            threadpool_limits(1),
            closing(process_pool),
        ):
            warm_up_kernels()
            # Otherwise each full collection scans all imported objects, for a third of a second.
            gc.collect()
            gc.freeze()
            sys.setswitchinterval(GIL_SWITCH_SECONDS)
            app.state.soilcal = AppState(store, wake_workers, process_pool, local_keys or {})
            yield

    app = create_documented_app(run_lifespan)
    app.add_middleware(RequestMiddleware)
    add_cors_middleware(app, store.settings.cors_origins)
    register_error_handlers(app)
    return app


def create_documented_app(lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    """Create an application with every route and the OpenAPI document. It needs no store."""
    from fastapi_offline import FastAPIOffline

    app = FastAPIOffline(
        title="soilcal",
        summary=SUMMARY,
        version="1",
        redoc_url=None,
        lifespan=lifespan,
        responses=describe_problem_responses(),
        generate_unique_id_function=lambda route: route.name,
        # `RequestMiddleware` logs and measures. FastAPI would probe for OpenTelemetry per request.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        swagger_ui_parameters={"validatorUrl": None},
    )
    _include_routers(app, import_routers())
    generate_document = app.openapi

    @cache
    def build_document() -> dict[str, Any]:
        from service.api.openapi_document.builder import complete_document

        return complete_document(generate_document())

    app.openapi = build_document  # type: ignore[method-assign]
    return app


def create_lazy_app(store: Store, workers: int, local_keys: Mapping[str, Identity]) -> FastAPI:
    """Create an application for one command, with in-process tasks and lazily imported routes."""

    @asynccontextmanager
    async def run_lifespan(app: FastAPI) -> AsyncIterator[None]:
        with ExitStack() as exit_stack:
            app.state.soilcal = state = AppState(store, lambda: None, ProcessPool(None), local_keys)
            if workers:
                from service.api.core.background import run_background_services

                services = run_background_services(store, workers)
                state.wake_workers = exit_stack.enter_context(services)
            yield

    app = FastAPI(lifespan=run_lifespan, openapi_url=None)
    app.add_middleware(LazyRoutesMiddleware)
    app.add_middleware(RequestMiddleware)
    register_error_handlers(app)
    return app


class LazyRoutesMiddleware:
    """Middleware that imports endpoint modules until one matches, first those in the path."""

    def __init__(self, app: ASGIApp) -> None:
        self.app, self._pending_modules = app, list(ENDPOINT_MODULES)
        self._included_routers: list[APIRouter] = []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            for name in sort_modules_for_path(self._pending_modules, scope["path"]):
                if self._has_matching_route(scope):
                    break
                self._pending_modules.remove(name)
                self._included_routers += (routers := list(import_routers(name)))
                _include_routers(scope["app"], routers)
        await self.app(scope, receive, send)

    def _has_matching_route(self, scope: Scope) -> bool:
        routes = (route for router in self._included_routers for route in router.routes)
        return any(route.matches(scope)[0] is Match.FULL for route in routes)


def _include_routers(app: FastAPI, new_routers: Iterable[APIRouter]) -> None:
    for router in new_routers:
        for route in router.routes:
            if isinstance(route, FastPathRoute):
                # The first match serves the request. The FastAPI route remains for OpenAPI.
                starlette_route = Route(route.path, FastPathEndpoint(route), methods=route.methods)
                app.router.routes.insert(0, starlette_route)
        app.include_router(router)
