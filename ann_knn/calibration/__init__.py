"""Choosing the search parameters, and the kind, that keep a promised recall."""
