"""The findings that only a family other than the Gaussian can have."""
