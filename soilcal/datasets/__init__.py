"""Building, deriving and summarising datasets."""
