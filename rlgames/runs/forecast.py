"""How long a run still has to go, with its validations and its final test."""

import math
from dataclasses import dataclass

from rlgames.core.schedule import Clock
from rlgames.runs.trainer import Trainer


@dataclass
class Forecast:
    """It goes by the pace since the run last started or resumed."""

    first: Clock
    first_seconds: float
    validation_steps: float = 0.0
    validation_seconds: float = 0.0

    def add_validation(self, steps: float, seconds: float) -> None:
        self.validation_steps += steps
        self.validation_seconds += seconds

    def seconds_left(self, trainer: Trainer, seconds: float, usual_test: int) -> float:
        """NaN until some of the budget has been spent."""
        clock, run = trainer.clock, trainer.config.run
        if not (gained := clock.progress - self.first.progress):
            return math.nan
        if self.validation_steps:
            step_seconds = self.validation_seconds / self.validation_steps
        else:  # a step of validation is one of training without the learning
            step_seconds = trainer.playing_seconds / (clock.steps - self.first.steps)
        training = seconds - self.first_seconds - self.validation_seconds
        validations, test = trainer.costs.steps_ahead(run, clock, usual_test)
        if run.minutes:  # whose budget includes the validations
            return max(0.0, 60 * run.minutes - seconds) + test * step_seconds
        left = training * max(0.0, 1 - clock.progress) / gained
        return left + (validations + test) * step_seconds
