"""The sliced RAN: its data, models, controllers and their assessment."""
