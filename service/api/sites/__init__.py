"""Sampling sites of a run: proposals, and datasets and calibrations from their cores."""
