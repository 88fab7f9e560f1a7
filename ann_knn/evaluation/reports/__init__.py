"""A report for people: its conclusions in words, its plots and its page."""
