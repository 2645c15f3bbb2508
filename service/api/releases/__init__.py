"""Version releases: aliases, instrument assignments, policies and approvals."""
