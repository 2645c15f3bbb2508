"""Storage errors, and predicates that classify database and OS errors."""

import errno

from sqlalchemy import exc

from soilcal.core.errors import CorruptFileError, InputError, LimitError


class NotFoundError(InputError):
    """The requested resource does not exist."""


class ConflictError(InputError):
    """The change conflicts with stored data."""


class ForbiddenError(InputError):
    """A request that the caller's role does not permit."""


class DamagedBlobError(CorruptFileError):
    """A stored blob is missing or corrupt. This is a server error, not a client error."""


class QuotaError(InputError):
    """A client quota is exceeded. The request may succeed after `retry_seconds`."""

    def __init__(self, code: str, detail: str, retry_seconds: int = 1) -> None:
        super().__init__(code, detail)
        self.retry_seconds = retry_seconds


class StorageLimitError(QuotaError, LimitError):
    def __init__(self, code: str = "storage_limit", detail: str = "") -> None:
        default_detail = (
            "The client's storage quota is exceeded (SOILCAL_CLIENT_STORAGE_BYTES; see "
            "`soilcal usage`). Send less data, or ask an admin to delete unused batches or runs."
        )
        super().__init__(code, detail or default_detail, retry_seconds=3600)


def is_disk_full(error: Exception) -> bool:
    if isinstance(error, exc.OperationalError):
        return getattr(error.orig, "sqlite_errorname", None) == "SQLITE_FULL"
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def is_database_unavailable(error: Exception) -> bool:
    """Return whether `error` is a lost connection or a database timeout."""
    unreachable = isinstance(error, exc.OperationalError | exc.TimeoutError)
    return unreachable or (isinstance(error, exc.DBAPIError) and error.connection_invalidated)
