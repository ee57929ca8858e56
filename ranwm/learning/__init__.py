"""The parts that every learned model is built from."""
