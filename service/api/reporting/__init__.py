"""A model's reporting rules."""
