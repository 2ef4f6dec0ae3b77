"""One file for each finding about a fit. Checks return data; `render` shows it."""
