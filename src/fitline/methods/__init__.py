"""One file for each way to fit, and one table of what goes together."""
