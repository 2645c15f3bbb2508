"""Maps of runs and batches, and their export."""
