"""Learned world models. Every module here but `protocol` needs torch."""
