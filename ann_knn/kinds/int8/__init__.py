"""Inverted lists of 8-bit codes, on the project's own kernel."""
