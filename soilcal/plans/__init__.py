"""Calibrations, comparisons and adaptations as stages of tasks that workers run in parallel."""
