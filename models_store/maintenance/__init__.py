"""Schema migration, backup, restore and garbage collection."""
