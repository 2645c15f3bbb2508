"""Readers of instrument and laboratory files, and writers of results."""
