"""From neighbours to predictions, and the choice of the vote that predicts best."""
