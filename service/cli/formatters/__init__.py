"""Functions that format API responses as terminal text and tables."""
