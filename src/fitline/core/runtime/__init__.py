"""Threads, compiling and vector registers."""
