"""Refusing settings under which random play shows that the figures would mislead."""

import re

import numpy as np

from rlgames.core.errors import UserError
from rlgames.games.gym import reductions
from rlgames.games.gym.layout import Layout
from rlgames.games.gym.options import Options
from rlgames.games.gym.probe import Probe

FEWEST_SAMPLES = 10
OPPOSED = -0.5  # a correlation with the environment's reward
CARRIED_OVER = 0.8  # the share of a step's value that is still there in the next
_TOTAL_WORDS = re.compile(r"(^|_)(total|cum|cumulative|so_far)(_|$)", re.IGNORECASE)


def require_plain_score(options: Options, probe: Probe) -> None:
    """A bare name means a sum to maximise. Where that looks wrong, the user must spell it out."""
    reduction, event = reductions.split(options.score)
    if event in ("reward", "step", "capped") or event not in probe.events:
        return
    amounts = probe.amounts(event)
    episodes = np.array([record.episode for record in probe.records])
    if not reduction and _is_running_total(event, amounts, episodes):
        raise UserError(
            f"{event} carries over from step to step, like a running total, so its sum may "
            f"mislead. Choose --score last:{event}, or sum:, mean:, max: or min:{event}"
        )
    is_sum = reduction in ("", "sum")
    if is_sum and options.minimize is None and _opposes(amounts, probe.amounts("reward"), episodes):
        raise UserError(
            f"{event} is high when the environment's own reward is low, like a cost. Choose "
            f"--score {options.score} --minimize, or --score {options.score} --maximize"
        )


def _is_running_total(event: str, amounts: np.ndarray, episodes: np.ndarray) -> bool:
    reported = np.isfinite(amounts)
    amounts, episodes = amounts[reported], episodes[reported]
    in_one_episode = episodes[1:] == episodes[:-1]
    before, changes = amounts[:-1][in_one_episode], np.diff(amounts)[in_one_episode]
    if not changes.any():  # random play gave no evidence, so there is only the name to go by
        return len(changes) > 0 and bool(_TOTAL_WORDS.search(event))
    if not before.any():  # it comes only in an episode's last step
        return False
    if np.isin(amounts, (0, 1)).all():  # a flag that stays up, unlike one such as "alive"
        return bool((changes >= 0).all())
    if (changes >= 0).all() or (changes <= 0).all():
        return True
    if len(changes) < FEWEST_SAMPLES or not np.ptp(before):
        return False
    return bool(np.polyfit(before - before.mean(), before + changes, 1)[0] > CARRIED_OVER)


def _opposes(amounts: np.ndarray, rewards: np.ndarray, episodes: np.ndarray) -> bool:
    """By whole episodes if there are enough of them, and otherwise step by step."""
    pair = np.nan_to_num([amounts, rewards], posinf=0, neginf=0)
    if episodes[-1] >= FEWEST_SAMPLES:  # the last episode may be unfinished
        pair = np.array([np.bincount(episodes, each)[:-1] for each in pair])
    if pair.shape[1] < FEWEST_SAMPLES or not np.ptp(pair, axis=1).all():
        return False
    return bool(np.corrcoef(pair)[0, 1] < min(OPPOSED, -2.5 / np.sqrt(pair.shape[1])))


def require_room_in_float32(name: str, layout: Layout, probe: Probe) -> None:
    """Networks compute in float32, which has 7 digits. A timestamp's changes lie beyond those."""
    values = np.array([record.observation for record in probe.records])
    for entry in np.flatnonzero((np.isfinite(values) & (abs(values) > 1e5)).any(axis=0)).tolist():
        column = values[np.isfinite(values[:, entry]), entry]
        rounding, changes = abs(column - column.astype(np.float32)).max(), abs(np.diff(column))
        if changes.any() and rounding > 0.1 * (change := np.median(changes[changes > 0])):
            raise UserError(
                f"{name} has values near {column[0]:.3g} in observation{layout.label(entry)}, and "
                f"float32 would round away their changes of {change:.3g}; subtract a constant"
            )
