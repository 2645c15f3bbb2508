"""Readers of instrument file formats, one per module."""
