"""Differences between two versions that affect a model's clients."""

from collections.abc import Iterator

from pydantic import BaseModel, Field

from soilcal.model.description import Description, TargetDescription


class VersionChange(BaseModel):
    code: str
    message: str
    disruptive: bool = Field(False, description="Whether the change may break a client.")


def list_changes(
    old: Description | None, new: Description, instrument: str | None
) -> list[VersionChange]:
    """List the differences from `old` to `new`, disruptive ones first.

    `instrument` is set if `new` is being promoted for that instrument only.
    """
    changes = list(
        _compare_descriptions(old, new) if old else map(_describe_added_target, new.targets)
    )
    expected_instrument = instrument or (old or new).instrument
    if new.instrument != expected_instrument:
        actual_name, expected_name = (
            name or "an unnamed instrument" for name in (new.instrument, expected_instrument)
        )
        message = f"It was made for scans from {actual_name}, instead of {expected_name}."
        changes.append(VersionChange(code="instrument_changed", message=message, disruptive=True))
    return sorted(changes, key=lambda change: not change.disruptive)


def find_instrument_conflict(champion: Description, new: Description) -> str | None:
    """Return a message if `new` may reject the scans that `champion` serves, otherwise None.

    An adapted version accepts scans in its new condition only, whether or not those named their
    instrument.
    """
    if new.instrument and champion.instrument and new.instrument != champion.instrument:
        return f"It was made for {new.instrument}, and the champion for {champion.instrument}."
    is_same_adaptation = champion.adaptation and new.instrument and champion.instrument
    if new.adaptation and not is_same_adaptation:
        return (
            f"It was adapted to scans from {new.instrument or 'another instrument or condition'}."
        )
    return None


def _describe_added_target(name: str) -> VersionChange:
    return VersionChange(code="property_added", message=f"{name} is newly predicted.")


def _compare_descriptions(old: Description, new: Description) -> Iterator[VersionChange]:
    for name in old.targets | new.targets:
        if name not in new.targets:
            message = f"{name} is no longer predicted."
            yield VersionChange(code="property_removed", message=message, disruptive=True)
        elif name not in old.targets:
            yield _describe_added_target(name)
        else:
            yield from _compare_targets(name, old.targets[name], new.targets[name])
    if _format_axis(old) != _format_axis(new):
        message = f"It reads {_format_axis(new)}, instead of {_format_axis(old)}."
        yield VersionChange(code="axis_changed", message=message, disruptive=True)


def _format_axis(description: Description) -> str:
    first, last = description.axis_range
    return f"{first:g} to {last:g} {description.axis_unit}"


def _compare_targets(
    name: str, old: TargetDescription, new: TargetDescription
) -> Iterator[VersionChange]:
    aspects = (
        ("unit", "unit", True, lambda target: target.unit or "unstated"),
        ("method", "laboratory method", True, lambda target: target.method or "unstated"),
        ("verdict", "verdict", False, lambda target: target.verdict.category.replace("_", " ")),
        ("error", "validation RMSE", False, lambda target: f"{target.validation.rmse:.4g}"),
        ("range", "calibrated range", False, lambda target: "{:.4g}–{:.4g}".format(*target.range)),
    )
    for code, label, is_breaking, format_value in aspects:
        if format_value(old) != format_value(new):
            message = f"The {label} of {name} goes from {format_value(old)} to {format_value(new)}."
            yield VersionChange(code=f"{code}_changed", message=message, disruptive=is_breaking)
