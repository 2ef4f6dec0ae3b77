"""Generalised linear models: binomial, Poisson, negative binomial and gamma."""
