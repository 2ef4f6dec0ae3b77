"""What text means: headers, numbers, dates and totals."""
