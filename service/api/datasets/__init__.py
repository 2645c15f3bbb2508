"""Datasets: upload, derivation, inspection, preview and export."""
