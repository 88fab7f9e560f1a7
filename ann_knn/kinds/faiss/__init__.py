"""The approximate kinds that Faiss provides."""
