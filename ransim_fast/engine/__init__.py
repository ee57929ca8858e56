"""The Python side of the engine in `_core`: its constants, its room and its records."""
