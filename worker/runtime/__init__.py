"""Execution of job tasks, on Celery or inside the server, and background maintenance."""
