"""The public Python interface: the service's functions without a server."""
