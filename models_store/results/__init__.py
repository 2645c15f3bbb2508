"""Batches, their stored results, and the reporting rules under which results are issued."""
