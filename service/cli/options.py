"""Arguments and options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer


def make_option(panel: str, description: str, *names: str, **settings: Any) -> Any:
    """Return a Typer option that the help lists under `panel`."""
    return typer.Option(*names, help=description, rich_help_panel=panel, **settings)


AsJson = Annotated[bool, typer.Option("--json", help="Print only the API's response, as JSON.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite the output file if it exists.")]
AuditReason = Annotated[str | None, typer.Option(help="The reason to record in the audit log.")]
Coverage = Annotated[float, typer.Option(help="The coverage of the prediction intervals.")]
Model = Annotated[str, typer.Argument(help="The model's name.")]
Version = Annotated[str, typer.Option("--version", help="A version number or an alias.")]
Targets = Annotated[
    list[str], typer.Option("--target", "-t", help="A column to predict. Repeat it for more.")
]


@dataclass
class ValidationOptions:
    """Options that control how samples are split for validation."""

    group_by: Annotated[
        str | None,
        make_option("Validation", "A column whose groups are never split. Default: a site column."),
    ] = None
    same_sites: Annotated[
        bool,
        make_option(
            "Validation", "Do not group by site: predict known sites only.", "--same-sites"
        ),
    ] = False
    seed: Annotated[int, make_option("Validation", "The random seed.")] = 0

    def build_fields(self) -> dict[str, Any]:
        group_by = self.group_by or (False if self.same_sites else None)
        return {"group_by": group_by, "seed": self.seed}


def drop_empty(**values: Any) -> dict[str, Any]:
    """Return the keyword arguments whose values are truthy."""
    return {name: value for name, value in values.items() if value}


def check_output_path(path: Path, force: bool) -> None:
    """Raise a usage error if `path` exists and `force` is false, or if its directory is missing."""
    if path.exists() and not force:
        raise typer.BadParameter(f"{str(path)!r} exists. Give another --output, or --force.")
    if not path.parent.is_dir():
        detail = f"the directory {str(path.parent)!r} does not exist"
        raise typer.BadParameter(detail, param_hint="--output")
