"""Finding the best fixed θ of a rule."""
