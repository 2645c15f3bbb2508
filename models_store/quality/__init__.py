"""Daily quality control: check soils, control charts, batch snapshots and addenda."""
