"""The size of a run's validations and of its test, where steps are too dear to spend freely.

Sizes follow from counts of steps and never from the clock, so the same command gives the same run.
"""

import math
from dataclasses import asdict, dataclass

import numpy as np

from rlgames.core.metrics import Totals
from rlgames.core.schedule import Clock
from rlgames.core.storage import Arrays
from rlgames.runs.settings import RunSettings

FEWEST_TO_CHOOSE = 10  # episodes in a validation that chooses between policies
FEWEST_TO_TEST = 5
PLAYERS_IN_A_TEST = 2  # the saved policy and random play


@dataclass
class CheckCosts:
    """What validation has cost so far, and how long episodes have turned out to be."""

    steps: float = 0.0  # of all validations
    count: float = 0.0
    first_length: float = 0.0  # of the first training episodes, which are all but random
    latest_length: float = 0.0  # in the latest validation
    saved_length: float = 0.0  # in the validation of the saved policy

    def add(self, totals: Totals, is_saved: bool) -> None:
        self.steps += float(totals["steps"].sum())
        self.count += 1
        self.latest_length = float(totals["steps"].mean())
        if is_saved:
            self.saved_length = self.latest_length

    def validation_episodes(self, run: RunSettings, clock: Clock, is_needed: bool) -> int:
        """As many as fit in the run's `validation_share`, or 0 if too few would.

        A validation that `is_needed`, as the last one is, may go over that share.
        """
        if not run.validation_share:
            return run.validation_episodes
        fitting = int((run.validation_share * clock.steps - self.steps) / self._length(run, clock))
        fewest = min(FEWEST_TO_CHOOSE, run.validation_episodes)
        if fitting >= fewest:
            return min(fitting, run.validation_episodes)
        if not is_needed:
            return 0
        is_the_only_one = clock.progress >= 1 and not self.count
        return max(1, fitting) if is_the_only_one else fewest

    def test_episodes(self, run: RunSettings, steps: float, usual: int) -> int:
        """For a run of this many `steps`. The `usual` number is the game's own."""
        length = max(self.first_length, self.saved_length)
        if run.test_episodes or not (run.test_share and length):
            return run.test_episodes or usual
        return min(usual, max(FEWEST_TO_TEST, int(run.test_share * steps / length)))

    def steps_ahead(self, run: RunSettings, clock: Clock, usual_test: int) -> tuple[float, float]:
        """A forecast of the steps that the remaining validations will take, and the test."""
        budget, length = clock.steps / clock.progress, self._length(run, clock)
        period = run.validate_every.steps or budget * (run.validate_every.share or 1)
        validations = math.ceil(max(0.0, budget - clock.steps) / period)
        ahead = validations * run.validation_episodes * length
        if run.validation_share:
            ahead = min(ahead, max(0.0, run.validation_share * budget - self.steps))
        test = self.test_episodes(run, budget, usual_test) * length
        if run.test_share and not run.test_episodes:
            test = min(test, run.test_share * budget)
        return ahead, PLAYERS_IN_A_TEST * test

    def _length(self, run: RunSettings, clock: Clock) -> float:
        """The steps that an episode of the next validation is likely to take."""
        return self.latest_length or max(1.0, clock.steps / max(clock.episodes, run.envs))

    def state(self) -> Arrays:
        return {name: np.array(value) for name, value in asdict(self).items()}
