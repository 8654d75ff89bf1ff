"""Choosing how to read a checkpoint: in the plainest way that no other clearly outplays.

One reading is *plainer* than another if more authors would have written their network that way.
"""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reward_schemes import RewardScheme
from rlgames.core.episodes import play_episodes
from rlgames.core.errors import UserError
from rlgames.core.metrics import Metric
from rlgames.core.player import ExploringPlayer, Player, RandomPlayer
from rlgames.core.randomness import Stream
from rlgames.core.simulator import Simulator
from rlgames.foreign.state_dict.files import Tensors, listing
from rlgames.foreign.state_dict.layers import layers_of, role
from rlgames.foreign.state_dict.network import StateDictPlayer, Style
from rlgames.foreign.state_dict.settings import ACTIVATIONS, AUTO, Reading
from rlgames.foreign.state_dict.wiring import Wiring, wirings, written

EPISODES, MOST_WIRED_NETWORKS = 64, 24
# Candidates play with some random moves. Otherwise the right one might turn back and forth for a
# whole episode, and lose to a wrong one that happens not to.
EPSILON = 0.05


class WiredNetwork(NamedTuple):
    """One of the file's networks, wired in one way."""

    key: str  # This is where the file holds it.
    wiring: Wiring
    left_out: list[str]  # The wiring does not use the layers of these names.
    styles: list[Style]  # The plainest comes first.


class Candidate(NamedTuple):
    """One way to read the file. Of two candidates, the lesser is the plainer."""

    network: int  # This is an index into the list of wired networks.
    style: int  # This is an index into that network's styles.


PLAINEST = Candidate(0, 0)


def best_reading(
    path: Path, networks: dict[str, Tensors], simulator: Simulator, score: Metric, reading: Reading
) -> tuple[Player, str]:
    """Return the player, and a sentence that says how the file was read and why."""
    sizes = simulator.observation_space.shape[0], simulator.action_count
    wired = _wired_networks(path, networks, reading, *sizes)

    def player(candidate: Candidate) -> Player:
        key, wiring, _, styles = wired[candidate.network]
        support = next((v for name, v in networks[key].items() if role(name) == "support"), None)
        return StateDictPlayer(wiring, styles[candidate.style], *sizes, support)

    def play(player: Player) -> np.ndarray:
        no_reward = RewardScheme("none")
        totals = play_episodes(simulator, player, no_reward, EPISODES, stream=Stream.VALIDATION)
        return score.measure(totals)

    chosen, why = PLAINEST, ""
    if len(wired) > 1 or len(wired[0].styles) > 1:
        scores = _search(wired, lambda each: play(ExploringPlayer(player(each), EPSILON)))
        chosen = _choose(wired, scores, play(RandomPlayer()))
        why = _explanation(wired, scores, chosen)
    said = ", ".join(_settings(wired, chosen))
    if left_out := wired[chosen.network].left_out:
        said += f", leaving out {', '.join(left_out)}"
    return player(chosen), f"Read {path} with {said}{why}."


def _wired_networks(
    path: Path, networks: dict[str, Tensors], reading: Reading, inputs: int, actions: int
) -> list[WiredNetwork]:
    """Each of the file's networks in each wiring that fits the game, with the likeliest first."""
    wired, faults = [], []
    for key, tensors in networks.items():
        try:
            layers = layers_of(tensors)
            if reading.wiring == AUTO:
                found = wirings(layers, inputs, actions)
            else:
                found = [written(reading.wiring, layers, inputs, actions)]
        except UserError as error:
            faults.append(f"{error}. Its layers: {listing(tensors)}")
            continue
        for wiring in found:
            left_out = [layer.name for layer in layers if layer not in wiring.layers]
            styles = _styles(wiring, reading, inputs, actions)
            wired.append(WiredNetwork(key, wiring, left_out, styles))
    if not wired:
        raise UserError(f"cannot use {path}: {faults[0]}")
    return wired[:MOST_WIRED_NETWORKS]


def _styles(wiring: Wiring, reading: Reading, inputs: int, actions: int) -> list[Style]:
    """Every combination of the choices that the user has left open, with the plainest first."""

    def options(given: str, applies: object, usual: Sequence[str]) -> Sequence[str | None]:
        if not applies:
            return [None]
        return usual if given == AUTO else [given]

    chain = wiring.to_actions
    depth = max(sum(not layer.is_norm for layer in each) for each in wiring)
    norms = [layer for each in wiring for layer in each[1:-1] if layer.is_norm]
    # A batch norm that came after a ReLU has seen no negative input, and so has no negative mean.
    after = all(norm.mean is not None and norm.mean.min() >= 0 for norm in norms)
    choices = (
        options(reading.activation, depth > 1, ACTIVATIONS),
        options(reading.norm_side, norms, ("after", "before") if after else ("before", "after")),
        options(reading.frame_order, chain[0].inputs > inputs, ("oldest", "newest", "interleaved")),
        options(reading.distribution, chain[-1].outputs > actions, ("categorical", "quantiles")),
    )
    return list(itertools.starmap(Style, itertools.product(*choices)))


def _search(
    wired: list[WiredNetwork], play: Callable[[Candidate], np.ndarray]
) -> dict[Candidate, np.ndarray]:
    """Score candidates in play, varying the network or the style alone until the best stays put."""
    scores: dict[Candidate, np.ndarray] = {}
    best = PLAINEST
    while True:
        styles = wired[best.network].styles
        alike = [Candidate(best.network, other) for other in range(len(styles))]
        wanted = styles[best.style].activation
        for other, each in enumerate(wired):
            activations = [style.activation for style in each.styles]
            style = activations.index(wanted) if wanted in activations else 0
            alike.append(Candidate(other, style))
        untried = [each for each in dict.fromkeys(alike) if each not in scores]
        if not untried:
            return scores
        scores |= {each: play(each) for each in untried}
        best = max(scores, key=lambda each: scores[each].mean())


def _choose(
    wired: list[WiredNetwork], scores: dict[Candidate, np.ndarray], random_scores: np.ndarray
) -> Candidate:
    """The plainest candidate that plays about as well as the best one."""
    best = max(scores.values(), key=np.mean)
    if best.mean() - best.std() <= random_scores.mean() + random_scores.std():
        return PLAINEST  # An unskilled network's score says nothing of how it should be read.

    def plainness(candidate: Candidate) -> tuple[bool, bool]:
        """Whether it has the likeliest wiring, and whether it has the likeliest activation."""
        styles = wired[candidate.network].styles
        return candidate.network == 0, styles[candidate.style].activation == styles[0].activation

    # A wrong activation can lift a half-trained network by half, so the wiring and activation
    # change only if the plainer ones get less than half way from random play to the best score.
    halfway = (best.mean() + random_scores.mean()) / 2
    skilled = [each for each in scores if scores[each].mean() >= halfway]
    plainest = [each for each in skilled if plainness(each) == max(map(plainness, skilled))]
    leader = max((scores[each] for each in plainest), key=np.mean)
    return min(each for each in plainest if not _beats(leader, scores[each]))


def _beats(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the first scores are higher by three standard errors, on the same episodes."""
    gaps = first - second
    return bool(gaps.mean() > 3 * gaps.std() / np.sqrt(len(gaps)))


def _explanation(
    wired: list[WiredNetwork], scores: dict[Candidate, np.ndarray], chosen: Candidate
) -> str:
    """The end of the sentence for the user, which says how the chosen reading scored."""
    best = max(scores, key=lambda each: scores[each].mean())
    said = f"; of {len(scores)} readings tried on validation episodes, it "
    if chosen == PLAINEST:
        said += f"is the plainest, and scored {scores[chosen].mean():.1f}"
    else:
        said += f"scored {scores[chosen].mean():.1f}, "
        said += f"and the plainest {scores[PLAINEST].mean():.1f}"
    if _beats(scores[best], scores[chosen]):
        own = _settings(wired, chosen)
        changes = ", ".join(each for each in _settings(wired, best) if each not in own)
        said += f" ({changes} scored {scores[best].mean():.1f}, and a setting can choose it)"
    return said


def _settings(wired: list[WiredNetwork], candidate: Candidate) -> list[str]:
    """The `--set` values that choose this candidate."""
    key, wiring, _, styles = wired[candidate.network]
    settings = {"weights_key": key, "wiring": wiring, **styles[candidate.style]._asdict()}
    return [f"{name}={value}" for name, value in settings.items() if value]
