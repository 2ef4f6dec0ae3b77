"""The formula language, and the design that turns blocks of a table into numeric rows."""
