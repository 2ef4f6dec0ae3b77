"""What might mend a finding, and whether it does."""
