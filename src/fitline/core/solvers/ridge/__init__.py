"""Ridge regression, for tall and for wide data."""
