"""Storage of field runs and their proposed sampling sites."""
