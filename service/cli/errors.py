"""Exit codes, and the error that carries one."""

from enum import IntEnum


class ExitCode(IntEnum):
    """Exit codes other than 0, Typer's 2 for a usage error, and 130 for Ctrl-C."""

    INVALID_INPUT = 1
    MISSING_PREDICTIONS = 3
    JOB_FAILED = 4
    SERVER_UNAVAILABLE = 5
    UNAUTHORIZED = 6


class CommandError(Exception):
    """An error that ends the command with a message on stderr and `exit_code`."""

    def __init__(self, exit_code: ExitCode, code: str, detail: str) -> None:
        super().__init__(f"{detail} [{code}]")
        self.exit_code = exit_code
