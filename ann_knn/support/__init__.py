"""Plumbing that knows nothing of indexes: validation, arrays, files, progress and threads."""
