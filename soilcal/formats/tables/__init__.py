"""Readers of tables of spectra and of laboratory values."""
