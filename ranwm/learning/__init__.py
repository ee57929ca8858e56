"""The parts that every learned model is built from. Each module here needs torch."""
