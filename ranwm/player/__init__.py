"""Self-contained HTML pages: the players and the reports."""
