import pytest

from models_store.settings import Settings
from models_store.store import Store


@pytest.fixture(params=["to-sqlite", "to-postgres"])
def target(request, tmp_path):
    """A store that has no tables yet, on each database."""
    postgres = request.param == "to-postgres"
    url = request.getfixturevalue("postgres").create_database() if postgres else None
    store = Store(Settings(home=tmp_path / "target", database_url=url))
    yield store
    store.engine.dispose()
