"""The lists of methods and presets."""

import pytest

import soilcal
from soilcal.recipes.presets import PRESETS
from soilcal.recipes.recipe import Recipe


def test_methods_are_listed_with_their_parameters():
    row = soilcal.list_methods().filter(method="savgol").row(0, named=True)
    assert row["stage"] == "preprocess"
    assert row["parameters"] == ["window", "window_nm", "order", "derivative"]


def test_methods_are_filtered_by_stage():
    assert set(soilcal.list_methods("outliers")["method"]) == {"boxplot", "mahalanobis"}


def test_unknown_stage_is_rejected():
    with pytest.raises(soilcal.InputError, match=r"stage must be one of .* got 'selector'"):
        soilcal.list_methods("selector")


@pytest.mark.parametrize("name", PRESETS)
def test_listed_preset_is_a_valid_recipe(name):
    assert Recipe.model_validate(soilcal.list_presets()[name]["recipe"]) == PRESETS[name].recipe


def test_editing_a_listed_preset_does_not_change_the_catalogue():
    soilcal.list_presets()["regional-library"]["recipe"]["preprocess"].clear()
    assert soilcal.list_presets()["regional-library"]["recipe"]["preprocess"]
