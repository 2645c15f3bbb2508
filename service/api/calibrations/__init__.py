"""Calibration jobs, and the catalogue of methods."""
