"""Persistence: database rows and the blobs that they reference."""
