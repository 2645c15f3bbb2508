"""docs/reference/methods.md keeps up with the catalogue."""

import re
from pathlib import Path

import pytest

from soilcal.core.metrics import Metrics
from soilcal.recipes.catalogue import build_catalogue

PAGE = (Path(__file__).parents[2] / "docs/reference/methods.md").read_text(encoding="utf-8")
NAMED = set(re.findall(r"`([\w-]+)`", PAGE))
METHODS = [entry for stage, entries in build_catalogue() if stage != "presets" for entry in entries]


@pytest.mark.parametrize("entry", METHODS, ids=lambda entry: entry.method)
def test_each_method_is_named_with_its_parameters_and_their_choices(entry):
    parameters = entry.parameters["properties"]
    forms = [form for schema in parameters.values() for form in schema.get("anyOf", [schema])]
    choices = {
        choice for form in forms for choice in form.get("enum", []) if isinstance(choice, str)
    }
    assert {entry.method, *parameters, *choices} - NAMED == set()


def test_each_preset_and_metric_is_named():
    assert {*build_catalogue().presets, *Metrics.model_fields} - {"samples"} - NAMED == set()
