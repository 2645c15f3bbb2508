"""Local PLS regression: one model per query, fitted to its nearest neighbours."""
