"""Selecting samples for laboratory analysis."""
