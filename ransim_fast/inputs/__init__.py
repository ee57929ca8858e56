"""Readers of what users write: settings, tables, text files, and references to their code."""
