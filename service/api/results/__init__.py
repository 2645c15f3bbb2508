"""Searching stored results across batches."""
