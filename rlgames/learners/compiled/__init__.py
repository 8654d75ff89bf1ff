"""A compiled copy of the update in `dqn.py`, for small dense networks."""
