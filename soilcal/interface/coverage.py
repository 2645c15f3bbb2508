"""Validation of the `coverage` argument of the Python interface."""

from numbers import Real

from soilcal.core.errors import InputError


def validate_coverage(coverage: object) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise InputError(
            "bad_coverage",
            f"coverage must be a fraction between 0 and 1, such as 0.9; got {coverage!r}.",
        )
