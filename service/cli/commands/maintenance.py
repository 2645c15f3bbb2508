"""`soilcal backup`, `restore` and `clean`, which access the database and the blobs directly."""

from pathlib import Path
from typing import Annotated

import typer

from service.cli.formatters import terminal


def create_backup_file(
    file: Annotated[Path, typer.Argument(help="A new file, such as backup.zip.")],
) -> None:
    """Back up the database and blobs to one file. The service can keep running."""
    from rich.filesize import decimal

    from models_store.maintenance.backup import create_backup
    from service.cli.installation import open_unmigrated_store

    with (
        open_unmigrated_store() as store,
        terminal.create_console(stderr=True).status("Backing up"),
    ):
        manifest = create_backup(store, file)
    size = decimal(file.stat().st_size)
    terminal.print_blocks(f"Saved the database and {len(manifest.blobs)} blobs to {file} ({size}).")


def restore_backup_file(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)]) -> None:
    """Restore a backup into an empty installation, embedded or cluster."""
    from models_store.maintenance.restore import restore_backup
    from service.cli.installation import open_unmigrated_store

    with open_unmigrated_store() as store, terminal.create_console(stderr=True).status("Restoring"):
        manifest = restore_backup(store, file)
    created_at = terminal.format_local_time(manifest.created_at.isoformat())
    terminal.print_blocks(
        f"Restored the database and {len(manifest.blobs)} blobs, as of {created_at}."
    )


def clean_storage(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, but do not delete.")] = False,
    now: Annotated[
        bool, typer.Option("--now", help="Skip the grace period. Implied by low disk space.")
    ] = False,
) -> None:
    """Delete unreferenced files that have not been modified for a day."""
    from rich.filesize import decimal

    from models_store.maintenance.garbage_collection import collect_garbage
    from service.cli.installation import open_unmigrated_store

    with open_unmigrated_store() as store:
        result = collect_garbage(store, dry_run=dry_run, immediate=now)
    terminal.print_blocks(
        f"{'Would clear' if dry_run else 'Cleared'} {result.blob_count} blobs and "
        f"{result.directory_count} scratch directories ({decimal(result.freed_bytes)})."
    )
