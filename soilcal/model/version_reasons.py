"""Reasons for `caution` that apply to every prediction of a version."""

from collections.abc import Iterable, Iterator, Mapping

from soilcal.core.results import Reason

UNRELEASED_REASON = Reason(
    code="unreleased_version",
    message="This version is not released under the model's policy. Use its results for "
    "evaluation only, or promote it and predict again.",
)


def iterate_version_reasons(
    targets: Iterable[str], unreleased: bool, refutations: Mapping[str, str]
) -> Iterator[tuple[str, Reason]]:
    """Yield (target, reason) pairs. `refutations` is from `Description.get_refutations`."""
    if unreleased:
        yield from ((name, UNRELEASED_REASON) for name in targets)
    for name, message in refutations.items():
        yield name, Reason(code="no_better_than_mean", message=message)
