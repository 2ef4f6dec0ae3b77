"""Exact nearest neighbours: metrics, searches and votes."""
