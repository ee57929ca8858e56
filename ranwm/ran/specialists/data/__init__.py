"""Data sets: how they are explored, stored and cut into batches."""
