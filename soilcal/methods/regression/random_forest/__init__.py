"""Random forest regression."""
