"""Errors that a user can act on."""


class InputError(Exception):
    """Input that cannot be used. `code` is stable; `detail` names the cause and the remedy."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class LimitError(InputError):
    """Input that exceeds a documented limit."""


class CorruptFileError(InputError):
    """A stored file that is corrupt, inconsistent or of a newer format."""
