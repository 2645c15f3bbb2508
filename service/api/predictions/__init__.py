"""Synchronous predictions, which are not stored."""
