"""Recipes, presets, the `auto` ensemble, and calibration and comparison specifications."""
