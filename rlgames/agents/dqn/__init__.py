"""The one DQN that serves every game."""
