"""Distributions, tests, the statistics of a fit, and sums over lagged rows."""
