"""Content-addressed blob storage and disk space accounting."""
