"""The algorithms that learn to play."""
