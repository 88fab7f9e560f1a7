"""The index file. `docs/file-format.md` describes it."""
