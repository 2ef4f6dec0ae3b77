"""Penalised likelihoods of linear predictors, minimised by Newton's method."""
