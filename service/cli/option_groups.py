"""Option groups: dataclasses whose fields become options of each command that takes them."""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cache, wraps
from inspect import Parameter, Signature, signature
from typing import Any

import typer

type Command = Callable[..., None]


class CommandGroup(typer.Typer):
    """A Typer application whose commands can take option groups as parameters."""

    def command(self, *args: Any, **kwargs: Any) -> Callable[[Any], Any]:
        register = super().command(*args, **kwargs)
        return lambda command: register(expand_option_groups(command))


def expand_option_groups(command: Command) -> Command:
    """Return a wrapper whose signature has each dataclass parameter replaced by its fields.

    The fields follow the command's own parameters. The wrapper collects their values into
    instances of the dataclasses, and passes those to `command`.
    """
    parameters = dict(signature(command).parameters)
    groups: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if is_dataclass(parameter.annotation)
    }

    @wraps(command)
    def call_with_groups(**arguments: Any) -> None:
        for name, group in groups.items():
            values = {field.name: arguments.pop(field.name) for field in _list_fields(group)}
            arguments[name] = group(**values)
        command(**arguments)

    expanded = [parameter for name, parameter in parameters.items() if name not in groups]
    expanded += [field for group in groups.values() for field in _list_fields(group)]
    call_with_groups.__dict__["__signature__"] = Signature(expanded)
    call_with_groups.__annotations__ = {field.name: field.annotation for field in expanded}
    return call_with_groups


@cache
def _list_fields(group: type) -> list[Parameter]:
    fields = signature(group).parameters.values()
    return [field.replace(kind=Parameter.KEYWORD_ONLY) for field in fields]
