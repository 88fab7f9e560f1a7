"""What an index stores: vectors and their geometry, ids, labels and metadata."""
