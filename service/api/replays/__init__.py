"""Replays: paired comparisons of two versions on stored spectra."""
