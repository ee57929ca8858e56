"""The model of a log: its forecasters, their training, and what it may be asked."""
