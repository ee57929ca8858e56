"""Controllers: fixed rules, and CEM on a model or on the true simulator."""
