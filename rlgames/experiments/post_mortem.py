"""What is known of why a run failed: it is no better than random play, or worse than it trained."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rlgames.core.metrics import Metric, Totals
from rlgames.core.statistics import Estimate, estimate
from rlgames.runs.loop import Run

END_SHARE, FEWEST_EPISODES = 0.1, 20  # of training's episodes, that stand for its start or its end


@dataclass(frozen=True)
class PostMortem:
    symptom: str = ""  # It is empty if the run did not fail.
    causes: tuple[str, ...] = ()  # These hold no numbers, so that seeds can share them.
    remedy: str = ""

    @property
    def text(self) -> str:
        return " ".join(filter(None, [self.symptom, *self.causes, self.remedy]))


def post_mortem(
    run: Run,
    score: Metric,
    test: Totals,
    random: Totals | None,
    sampled: Callable[[], Totals] | None,
) -> PostMortem:
    """Without a test of `random` play, the first episodes of training stand for it.

    `sampled` plays the test again by sampling, if the policy can do that and has not.
    """
    count = max(FEWEST_EPISODES, int(END_SHARE * len(run.totals)))
    random = run.totals[:count] if random is None else random
    if not len(random):
        return PostMortem()
    own, chance, causes = estimate(score, test), estimate(score, random), _causes(run, test)
    if len(run.totals) >= 2 * count:
        late = estimate(score, run.totals[-count:])
        lost, gained = (score.sign * (late.mean - each.mean) for each in (own, chance))
        if _is_ahead(score, late, own) and _is_ahead(score, late, chance) and lost > gained / 2:
            symptom = (
                f"The test's {score.name}, {score.shown(own.mean)}, is far worse than the "
                f"{score.shown(late.mean)} of late training."
            )
            again = estimate(score, sampled()) if sampled else None
            if again and _is_ahead(score, again, own):
                stuck = "The greedy policy gets stuck where the sampled one does not."
                remedy = f"With --sample, the same policy scores {score.shown(again.mean)}."
                return PostMortem(symptom, (*causes, stuck), remedy)
            if test["truncated"].mean() > 0.25 + run.totals[-count:]["truncated"].mean():
                stuck = "The policy runs into the time limit far more often than it did exploring."
                remedy = "If it is stuck in a loop, evaluate it with --epsilon 0.05 to get it out."
                return PostMortem(symptom, (*causes, stuck), remedy)
            return PostMortem(symptom, causes)
    if _is_ahead(score, own, chance) or _is_perfect(score, own):
        return PostMortem()
    return PostMortem("The test is not clearly better than random play.", causes)


def _causes(run: Run, test: Totals) -> tuple[str, ...]:
    training, causes = run.totals, []
    if not len(training):
        return ("No episode ended in training.",)
    if run.log["return"].nunique() <= 1 and np.ptp(training["return"]) == 0:
        causes.append(
            "Every training episode earned the same return."
            if training["return"].any()
            else "No reward was ever met in training."
        )
    catalog = run.config.game.rewards
    if catalog.success or catalog.failure or catalog.objection:  # Else only time may end a game.
        if training["truncated"].all() and test["truncated"].all():
            causes.append("Every episode ran into the time limit.")
        elif test["truncated"].all():
            causes.append("Every test episode ran into the time limit.")
    return tuple(causes)


def _is_ahead(score: Metric, one: Estimate, other: Estimate) -> bool:
    """Whether the mean of `one` lies beyond the better end of the other's interval."""
    end = other.low if score.minimize else other.high
    return score.sign * (one.mean - (other.mean if end is None else end)) > 0


def _is_perfect(score: Metric, value: Estimate) -> bool:
    lowest, highest = (0, 1) if value.rate else score.limits
    return value.mean == (lowest if score.minimize else highest)
