"""The roles of a raw table's columns: features, label, id and metadata."""
