"""Check soils, their control charts and signals."""
