"""The OpenAPI document, completed for client generators. It is imported on first use."""
