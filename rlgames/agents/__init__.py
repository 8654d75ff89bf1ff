"""Players, and the agents that learn to play."""
