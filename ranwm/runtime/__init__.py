"""How jobs run and are kept: seeds, workers, progress, stored folders and consent to code."""
