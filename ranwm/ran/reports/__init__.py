"""What the RAN's results say, as figures, tables and words."""
