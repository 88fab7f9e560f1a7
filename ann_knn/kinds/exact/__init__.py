"""Kinds that always find the true neighbours."""
