"""The audit asks whether a reward pays for bad play, and looks for a player who proves it.

An *exploit* is a player who scores clearly worse than the best player does, and earns at least as
much as the *reference*, the best-paid of the good players. No player is assumed to be good: the
game's score decides that. The audit has three parts.

- `strategies/` propose players, and `search.py` runs one strategy after another. Each new player
  joins the *population* (`population.py`), which plays it and keeps its results.
- `judge.py` reads the returns and scores, and names the exploits. It plays nothing. When it needs
  more episodes to decide, `evidence.py` plays them and asks it again.
- `repair.py` changes the reward's weights until a new search finds no exploit.

Start at `run.py`, which calls these in order. `result.py` turns the judge's ruling into a verdict.
"""
