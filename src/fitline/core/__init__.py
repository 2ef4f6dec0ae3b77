"""Numerical algorithms: arrays in, arrays out."""
