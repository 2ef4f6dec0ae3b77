"""Numerical algorithms: arrays in, arrays out."""

MAX_DEGREE = 100  # of a polynomial. It is here so that the command's help need not load NumPy.
