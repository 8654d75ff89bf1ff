"""A run: its settings, its training, its folder and the players that it leaves."""
