"""Sparse multi-task linear regression (the dirty model)."""
