"""An index as a series of snapshots: building the first, querying one, and making the next."""
