"""Schemas and version selection shared by batches and runs."""
