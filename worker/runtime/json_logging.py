"""Logging to standard error, one JSON object per line."""

import logging
from datetime import UTC, datetime

from pydantic_core import to_json


class JsonFormatter(logging.Formatter):
    """A JSON log formatter that includes the fields passed as `extra={"fields": {...}}`."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return to_json(entry, fallback=str).decode()


def configure_logging(level: str) -> None:
    # Skip unused record attributes: every request is logged (see "Optimization" in Python's logging
    # guide).
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=level, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for logger_name in ("alembic", "celery.app.trace", "celery.worker.strategy", "httpx", "numba"):
        logging.getLogger(logger_name).setLevel(logging.WARNING)
