"""The latest steps of an episode that is being watched, from which its plot is drawn."""

from typing import Any, NamedTuple

import numpy as np

TRACED_STEPS = 120
MOST_TRACED = 24  # entries of an observation


class Moment(NamedTuple):
    action: Any  # the one that led here, or `NO_ACTION` at the start
    entries: np.ndarray  # the first of the observation that followed it
