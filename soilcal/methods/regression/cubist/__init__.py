"""Cubist rule-based regression."""
