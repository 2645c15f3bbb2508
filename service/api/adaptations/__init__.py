"""Adaptation of a version to another instrument, moisture level or site."""
