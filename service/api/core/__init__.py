"""Infrastructure shared by all endpoints: authentication, limits, errors and uploads."""
