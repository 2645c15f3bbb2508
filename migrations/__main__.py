"""Autogenerate a revision from the table classes: `python -m migrations 0002 "Add notes."`."""

import sys

from alembic import command

from models_store.db.database import Database
from models_store.maintenance.migration import make_alembic_config, migrate_database

revision, message = sys.argv[1:]
database = Database("sqlite://")
migrate_database(database)
with database.engine.begin() as connection:
    command.revision(make_alembic_config(connection), message, autogenerate=True, rev_id=revision)
