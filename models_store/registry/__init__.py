"""The model registry: datasets, models, versions, release policies and version tests."""
