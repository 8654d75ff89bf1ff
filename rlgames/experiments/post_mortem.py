"""What is known of why a run failed: it is no better than random play, or worse than it trained."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rlgames.core.metrics import Metric, Totals
from rlgames.core.statistics import Estimate, estimate
from rlgames.runs.loop import Run

FEWEST_EPISODES = 20  # of training, that stand for its start. Its end is the last tenth, or these.
FAR_MORE_OFTEN = 0.25  # as a difference between two shares of episodes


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
    random: Callable[[], Totals],
    sampled: Callable[[], Totals] | None,
) -> PostMortem:
    """`random` and `sampled` play the test's episodes in those ways, and are called only if needed.

    There is no `sampled` for a policy that cannot sample, or that did so in its test.
    """
    own, count = estimate(score, test), max(FEWEST_EPISODES, len(run.totals) // 10)
    late = None  # This is late training's score, if the test is clearly worse than that.
    if len(run.totals) >= 2 * count:
        first, last = (
            estimate(score, run.totals[:FEWEST_EPISODES]),
            estimate(score, run.totals[-count:]),
        )
        if _is_ahead(score, last, own):
            late = last
        elif _is_ahead(score, own, first):  # It has learned, so a study need not test random play.
            return PostMortem()
    chance, causes = estimate(score, random()), _causes(run, test)
    if late and _is_ahead(score, late, chance) and _lost_half(score, own, late, chance):
        symptom = (
            f"The test's {score.name}, {score.shown(own.mean)}, is far worse than the "
            f"{score.shown(late.mean)} of late training."
        )
        again = estimate(score, sampled()) if sampled else None
        if again and _is_ahead(score, again, own):
            stuck = "The greedy policy gets stuck where the sampled one does not."
            remedy = f"With --sample, the same policy scores {score.shown(again.mean)}."
            return PostMortem(symptom, (*causes, stuck), remedy)
        if test["truncated"].mean() > run.totals[-count:]["truncated"].mean() + FAR_MORE_OFTEN:
            stuck = "The policy runs into the time limit far more often than it did exploring."
            remedy = "If it is stuck in a loop, `evaluate --epsilon 0.05` will get it out."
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


def _lost_half(score: Metric, own: Estimate, late: Estimate, chance: Estimate) -> bool:
    """Whether the test has lost over half of what late training had gained on random play."""
    return score.sign * (own.mean - (late.mean + chance.mean) / 2) < 0


def _is_perfect(score: Metric, value: Estimate) -> bool:
    lowest, highest = (0, 1) if value.rate else score.limits
    return value.mean == (lowest if score.minimize else highest)
