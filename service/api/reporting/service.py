"""Reading and replacing a model's reporting rules, with optimistic locking by ETag."""

import hashlib

from pydantic_core import to_json
from sqlalchemy.orm import Session

from models_store.access import audit
from models_store.access.keys import Identity
from models_store.db.queries import get_or_raise
from models_store.results.reporting_rules import Units, get_model_units, get_rules
from models_store.store import Store
from models_store.tables.base import JsonObject
from models_store.tables.registry import Model
from models_store.tables.reporting import ReportingRules
from service.api.core.app_state import AppState
from service.api.core.downloads import matches_etag
from service.api.core.errors import HttpError
from soilcal.core.errors import InputError
from soilcal.core.units import find_property, get_conversion_factor, split_header
from soilcal.formats.scans import format_names
from soilcal.quality.reporting import NO_RULE, ReportingRule

Rules = dict[str, ReportingRule]


def get_rules_with_etag(store: Store, model: str) -> tuple[Rules, str]:
    with store.read() as session:
        return _load_rules(session, model, get_model_units(session, model))


def set_rules(
    state: AppState, caller: Identity, model: str, rules: Rules, if_match: str, reason: str | None
) -> tuple[Rules, str]:
    """Replace all of the model's rules. Return them in the model's units, with their ETag.

    Raises:
        HttpError: 412 if `if_match` is neither `*` nor the current ETag.
        InputError: If a property is unknown, has two rules, or has an incompatible unit.
    """
    with state.store.write() as session:
        get_or_raise(session, Model, model, lock=True)
        units = get_model_units(session, model)
        old_rules, etag = _load_rules(session, model, units)
        _check_etag(if_match, etag)
        new_rules = _convert_rules(rules, units)
        before, after = _dump_rules(old_rules), _dump_rules(new_rules)
        rule_units = {target: units[target] for target in new_rules}
        session.merge(ReportingRules(model=model, rules=after, units=rule_units))
        if before != after:
            change: JsonObject = {"before": before, "after": after, "reason": reason}
            audit.record_entry(session, caller, "reporting_set", model, model=model, **change)
        _, etag = _load_rules(session, model, units)
    state.version_cache.clear()
    return new_rules, etag


def _load_rules(session: Session, model: str, units: Units) -> tuple[Rules, str]:
    """Return the rules in `units`, and an ETag that covers both."""
    rules = get_rules(session, model, units)
    content = to_json([sorted(rules.items()), sorted(units.items())])
    return rules, f'"{hashlib.sha256(content).hexdigest()[:20]}"'


def _check_etag(if_match: str, current_etag: str) -> None:
    if not matches_etag(if_match, current_etag):
        raise HttpError(
            412,
            "rules_changed",
            "The reporting rules or their units changed after you read them, so nothing was "
            "saved. Load the current rules, and repeat your edit.",
        )


def _convert_rules(rules: Rules, units: Units) -> Rules:
    """Convert `rules` to the model's property names and `units`, and drop empty ones."""
    converted: Rules = {}
    for name, rule in rules.items():
        if not (target := find_property(name, units)):
            detail = f"The model does not predict {name[:80]!r}."
            raise InputError("unknown_target", f"{detail} It has: {format_names(units) or 'none'}.")
        if target in converted:
            raise InputError("invalid_request", f"{target!r} has two rules. Give only one.")
        # The limits of `clay (g/kg)` are in g/kg.
        factor = get_conversion_factor(target, split_header(name)[1], units[target])
        converted[target] = rule.rescale(factor)
    return {target: rule for target, rule in converted.items() if rule != NO_RULE}


def _dump_rules(rules: Rules) -> JsonObject:
    return {target: rule.model_dump(exclude_none=True) for target, rule in rules.items()}
