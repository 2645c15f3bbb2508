"""A batch's results as JSON, CSV, GeoJSON, MODUS, SENAITE or a printable report."""
