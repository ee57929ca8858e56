"""G-RSSM, the data that it learns from, and rounds imagined with it."""
