"""The kinds of index. `base` has the protocol that they follow, and `registry` lists them."""
