"""Servers, reference data and simulations that the benchmarks and the tests share."""
