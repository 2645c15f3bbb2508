"""Rules for endpoint modules, checked on their source."""

import ast

import pytest

from benchmarks.harness.servers import ROOT
from service.api.routers import ENDPOINT_MODULES, import_routers, sort_modules_for_path

API_DIRECTORY = ROOT / "service" / "api"
DATABASE_MODULES = ("sqlalchemy", "models_store.tables", "models_store.db")


def find_database_access(source):
    """Return the database imports in `source`, and its calls of a store's `read` or `write`."""
    imports, transactions = [], []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=aliases):
                imports += [alias.name for alias in aliases]
            case ast.ImportFrom(module=module, names=aliases):
                imports += [f"{module}.{alias.name}" for alias in aliases]
            case ast.Call(func=ast.Attribute(attr="read" | "write"), args=[]):
                transactions.append(ast.unparse(node))
    return [name for name in imports if name.startswith(DATABASE_MODULES)] + transactions


@pytest.mark.parametrize(
    "source",
    [
        "import sqlalchemy as sa",
        "from models_store import tables",
        "from models_store.tables.jobs import Job",
        "with state.store.write() as session: pass",
        "session = store.read()",
    ],
)
def test_database_access_is_detected(source):
    assert find_database_access(source)


@pytest.mark.parametrize("module_name", ENDPOINT_MODULES)
def test_endpoint_module_does_not_access_the_database(module_name):
    path = API_DIRECTORY / f"{module_name.replace('.', '/')}.py"
    assert find_database_access(path.read_text()) == []


def test_every_module_with_a_router_is_listed():
    module_names = {
        ".".join(path.relative_to(API_DIRECTORY).with_suffix("").parts)
        for path in API_DIRECTORY.rglob("*.py")
        if "router = " in path.read_text()
    }
    assert module_names == ENDPOINT_MODULES.keys()


@pytest.mark.parametrize("module_name", ENDPOINT_MODULES)
def test_module_segment_occurs_in_its_routes(module_name):
    paths = [route.path for router in import_routers(module_name) for route in router.routes]
    assert any(ENDPOINT_MODULES[module_name] in path.split("/") for path in paths)


def test_modules_are_sorted_from_the_last_path_segment():
    module_names = sort_modules_for_path(ENDPOINT_MODULES, "/v1/models/soc/versions/1/report")
    expected = ["versions.report_endpoints", "versions.endpoints", "models.endpoints"]
    assert module_names[:3] == expected
