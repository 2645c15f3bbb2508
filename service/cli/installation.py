"""Direct access to the installation that the SOILCAL_* environment variables configure."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError
from sqlalchemy.exc import OperationalError

from models_store.maintenance.migration import migrate_database
from models_store.settings import Settings
from models_store.store import Store
from soilcal.core.errors import InputError


def read_settings() -> Settings:
    """Read the settings from the environment.

    Raises:
        InputError: If a setting is invalid. The message names its variable.
    """
    try:
        return Settings()
    except ValidationError as error:
        messages = (
            "".join(f"SOILCAL_{name}: ".upper() for name in violation["loc"]) + violation["msg"]
            for violation in error.errors()
        )
        raise InputError("bad_setting", "; ".join(messages)) from error


@contextmanager
def open_unmigrated_store() -> Iterator[Store]:
    """Yield the store without running migrations, and convert database errors to `InputError`."""
    store = Store(read_settings())
    try:
        yield store
    except OperationalError as error:
        detail = f"The database cannot be used: {error.orig}"
        raise InputError("database_unavailable", detail) from error


def open_store() -> Store:
    """Return the store, migrated to the current schema."""
    with open_unmigrated_store() as store:
        migrate_database(store)
    return store
