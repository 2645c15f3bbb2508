"""Laboratory values: importing them for stored results, and adding them to a dataset."""
