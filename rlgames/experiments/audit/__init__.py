"""Does a reward pay for bad play? Look for a player who proves it, and then for a repair.

`run.py` reads from top to bottom. No player is assumed to be good: the game's score decides that.
"""
