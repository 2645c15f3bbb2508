"""Job submission, status, event streams and cancellation."""
