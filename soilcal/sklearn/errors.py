"""Errors in the form that scikit-learn expects."""

from collections.abc import Iterator
from contextlib import contextmanager

from soilcal.core.errors import InputError


class EstimatorInputError(InputError, ValueError):
    """An `InputError` that is also a `ValueError`, as scikit-learn expects for invalid input."""


@contextmanager
def convert_input_errors() -> Iterator[None]:
    """Re-raise `InputError` as `EstimatorInputError`."""
    try:
        yield
    except EstimatorInputError:
        raise
    except InputError as error:
        raise EstimatorInputError(error.code, error.detail) from error
