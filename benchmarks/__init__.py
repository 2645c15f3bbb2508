"""Benchmarks of soilcal against other libraries: `python -m benchmarks --help`."""
