"""What approximation costs in accuracy and gains in speed, and what is wrong with the rows."""
