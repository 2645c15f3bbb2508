"""Fitting and validation of recipes, as plain functions independent of jobs and tasks."""
