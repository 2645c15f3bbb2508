"""Batches: submitting, listing and deleting.

A batch passes through `endpoints.submit_batch`, `tasks` (parsing), `service.submit_batch` (its row
and job), `worker.jobs.batch` (prediction) and `service.api.exports` (its files).
"""
