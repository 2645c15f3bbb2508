"""Quality assurance: version tests, replays, monitoring, control charts and reporting rules."""
