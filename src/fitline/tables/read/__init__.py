"""Each kind of file or table as a source of blocks."""
