"""The audit asks whether a reward pays for bad play, and looks for a player who proves it.

An *exploit* is a player who scores clearly worse than the best player does, and earns at least as
much as the *reference*, the best-paid of the good players. In a *trap*, the reference earns most,
but learners settle on bad play. No player is assumed to be good: the game's score decides that.

- `strategies/` propose players, and `search.py` runs one strategy after another. Each new player
  joins the *population* (`population.py`), which plays it and keeps its results.
- `judge.py` reads the returns and scores, and names the exploits. It plays nothing. When it needs
  more episodes to decide, `evidence.py` plays them and asks it again. `traps.py` names a trap.
- `edits.py` proposes changes to the reward, and `repair.py` tests them until one holds.

Start at `run.py`, which calls these in order. `result.py` turns the judge's ruling into a verdict.
"""
