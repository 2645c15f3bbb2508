from dataclasses import dataclass

from typer.testing import CliRunner

from service.cli.option_groups import CommandGroup


@dataclass
class SizeOptions:
    width: int = 1
    height: int = 2


def test_group_fields_become_options_of_the_command():
    app, calls = CommandGroup(), []

    @app.command()
    def record_call(size: SizeOptions, name: str) -> None:
        calls.append((size, name))

    CliRunner().invoke(app, ["plot", "--height", "5"], catch_exceptions=False)

    assert calls == [(SizeOptions(width=1, height=5), "plot")]
