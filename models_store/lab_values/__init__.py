"""Laboratory values that arrive after prediction: matching, import and queries."""
