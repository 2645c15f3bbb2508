"""Field runs: upload, prediction and export of readings."""
