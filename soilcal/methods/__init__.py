"""The methods that a recipe can use."""
