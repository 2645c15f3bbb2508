"""The HTTP API: the application, shared infrastructure in `core`, and a package per resource."""
