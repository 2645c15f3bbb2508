"""Commands import only what they need, and report when Numba compiles."""

import asyncio
import re
import subprocess
import sys

import numba
from fastapi import FastAPI
from starlette.routing import Match

from benchmarks.harness.servers import make_environment
from models_store.maintenance.migration import migrate_database
from models_store.settings import Settings
from models_store.store import Store
from service.api.app import LazyRoutesMiddleware
from service.api.routers import import_routers
from soilcal.core.numerics.compile_notice import notify_on_compile


def test_listing_models_imports_no_numerical_packages(tmp_path):
    migrate_database(Store(Settings(home=tmp_path)))
    command = [sys.executable, "-X", "importtime", "-m", "service.cli", "models", "list"]
    process = subprocess.run(
        command, env=make_environment(home=tmp_path), capture_output=True, text=True
    )
    imported = set(re.findall(r"\| +([a-z]\w*)", process.stderr))
    assert "none yet" in process.stdout and "sqlalchemy" in imported
    assert not imported & {"numba", "scipy", "polars", "alembic", "celery", "rasterio"}


def test_lazy_router_loading_resolves_the_same_routes_as_eager_loading():
    all_routes = [route for router in import_routers() for route in router.routes]

    def find_route(routes, scope):
        return next(route for route in routes if route.matches(scope)[0] is Match.FULL)

    for route in all_routes:
        path = re.sub(r"{.*?}", "1", route.path)
        scope = {"type": "http", "method": min(route.methods), "path": path, "app": FastAPI()}
        asyncio.run(
            (loader := LazyRoutesMiddleware(lambda *_: asyncio.sleep(0)))(scope, None, None)
        )
        loaded = [
            loaded_route for router in loader._included_routers for loaded_route in router.routes
        ]
        assert find_route(loaded, scope) is find_route(all_routes, scope) is route


def test_compilation_is_reported_only_the_first_time():
    double, notifications = numba.njit(lambda number: 2 * number), []
    for attempt in range(2):
        with notify_on_compile(lambda attempt=attempt: notifications.append(attempt)):
            double(1), double(1.0)
    assert notifications == [0]
