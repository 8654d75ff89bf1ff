"""Measuring players and training set-ups."""
