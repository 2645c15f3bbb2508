"""The components of a calibration, which map a spectrum to a value, an interval and a status."""
