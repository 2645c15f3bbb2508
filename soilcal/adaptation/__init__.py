"""Adaptation of a parent calibration to a new instrument, moisture state or farm."""
