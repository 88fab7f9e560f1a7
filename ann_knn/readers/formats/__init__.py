"""Parsers. Each gives a `Table` if its format holds arrays, or a `RawTable` if it has columns."""
