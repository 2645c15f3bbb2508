"""Partial least squares regression and its solvers."""
