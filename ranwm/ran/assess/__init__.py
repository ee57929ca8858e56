"""Measuring controllers and world models against the simulator."""
