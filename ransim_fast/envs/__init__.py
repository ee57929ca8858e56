"""Gymnasium and PettingZoo environments. Importing `ransim_fast` registers the Gymnasium ones."""
