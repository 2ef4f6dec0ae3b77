"""Text, charts and HTML, from plain data."""
