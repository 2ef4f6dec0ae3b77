"""Rows, and the mergeable summary of them from which every linear fit is solved."""
