"""The radio link: its keys in a scenario, and what they imply."""
