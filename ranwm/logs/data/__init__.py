"""A user's KPI table as ordered rows, cleaned and cut into windows."""
