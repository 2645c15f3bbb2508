"""Named models in the registry."""
