"""World models of a real network, learned from its KPI log."""
