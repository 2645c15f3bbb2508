"""Kriging, management zones, field means and carbon stocks."""
