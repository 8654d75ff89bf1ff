"""Tabular Q-learning, for games whose observations are small whole numbers."""
