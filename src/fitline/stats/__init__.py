"""Inference: distributions, fit statistics, ANOVA and robust covariances."""
