"""The formula door: fit, classify, the fitted objects and their files."""
