"""How often the judge names an exploit among players who all play equally well."""

import numpy as np

from rlgames.experiments.audit.judge import Results, judge

PLAYERS = 8  # beside random play, which is about as many as an audit ends with

# Each draws the scores of a good player and of random play, for so many episodes.
SCORES = {
    "normal": lambda draw, size, good: draw.normal(2 * good, 1, size),
    "win or lose": lambda draw, size, good: draw.random(size) < (0.6 if good else 0.02),
    "heavy tail": lambda draw, size, good: draw.lognormal(2 * good, 1, size),
}


def false_alarms(trials, episodes=(10, 30, 200)):
    """The share of false alarms, for each kind of score and each number of episodes.

    The reward is noise that has no bearing on the score, so an unlucky player is as likely as any
    to earn most. That is the worst case. Random play earns clearly less.
    """
    draw, shares = np.random.default_rng(0), {}

    def results(kind, size, good):
        returns = draw.normal(10 * good, 1, size)
        return Results(SCORES[kind](draw, size, good).astype(float), returns, returns)

    for kind in SCORES:
        for size in episodes:
            alarms = 0
            for _ in range(trials):
                players = {str(number): results(kind, size, True) for number in range(PLAYERS)}
                alarms += bool(
                    judge({"random": results(kind, size, False), **players}, {}).exploits
                )
            shares[kind, size] = alarms / trials
    return shares
