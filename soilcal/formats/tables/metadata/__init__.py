"""Sample metadata in a table's columns: coordinates, depths, dates and instruments."""
