"""Webhook registration and delivery logs."""
