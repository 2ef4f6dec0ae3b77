"""Gradient descent: batch, mini-batch and stochastic."""
