"""`soilcal migrate`: create or upgrade the database schema."""

import typer


def migrate_database() -> None:
    """Create the database's tables, or bring them up to this release."""
    from service.cli.installation import open_store

    open_store()
    typer.echo("The database is up to date.")
