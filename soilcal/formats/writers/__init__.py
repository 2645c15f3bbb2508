"""Writers of results and datasets for other systems, one format per module."""
