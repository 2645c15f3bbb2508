"""Job lifecycle, the task queue, client quotas and the webhook delivery queue."""
