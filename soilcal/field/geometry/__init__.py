"""Coordinate systems, point patterns and raster grids."""
