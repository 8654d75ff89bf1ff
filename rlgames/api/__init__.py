"""The Python API. `**settings` are those of `rlgames list GAME`, as `--set` takes them.

A game, `agent` or `network` may be the user's own: the object, `FILE.py:NAME` or `module:NAME`.
"""
