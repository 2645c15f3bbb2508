"""A model's reporting rules. Jobs copy them at submission, so issued results never change."""

from collections.abc import Mapping
from contextlib import suppress

from sqlalchemy.orm import Session

from models_store.db.queries import get_or_raise
from models_store.registry.model_registry import CHAMPION, find_pointer_version
from models_store.tables.registry import Alias, Model
from models_store.tables.reporting import ReportingRules
from soilcal.core.errors import InputError
from soilcal.core.units import find_property, get_conversion_factor
from soilcal.quality.reporting import ReportingRule

Units = Mapping[str, str | None]


def get_rules(session: Session, model: str, units: Units) -> dict[str, ReportingRule]:
    """Return the model's rules converted to `units`, omitting those that cannot be converted."""
    rules = {}
    if row := session.get(ReportingRules, model):
        for name, unit in units.items():
            if stored_name := find_property(name, row.rules):
                with suppress(InputError):
                    factor = get_conversion_factor(name, row.units[stored_name], unit)
                    rules[name] = ReportingRule(**row.rules[stored_name]).rescale(factor)
    return rules


def get_model_units(session: Session, model_name: str) -> Units:
    """Return each property's unit in the champion, or else in the latest version that has it."""
    champion = find_pointer_version(session, model_name, Alias, CHAMPION)
    versions = get_or_raise(session, Model, model_name).versions[::-1]
    units = dict(champion.units) if champion else {}
    for version in versions:
        version_units = version.units.items()
        units |= {name: unit for name, unit in version_units if not find_property(name, units)}
    return units
