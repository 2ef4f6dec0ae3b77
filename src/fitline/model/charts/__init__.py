"""Gather what the plots of a regression show, as plain data."""
