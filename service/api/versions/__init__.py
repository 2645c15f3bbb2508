"""Model versions: import, export, diagnostics and reports."""
