"""Sample selection and grouping."""
