"""Tables as they come, and the map that takes their rows to a space in which neighbours agree."""
