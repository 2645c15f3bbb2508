"""Monitoring of a version's predictions against later laboratory values."""
