"""The prediction path from scans to results, shared by all interfaces."""
