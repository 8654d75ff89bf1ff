"""Choosing among a checkpoint's readings: the plainest that no other clearly outplays."""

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
from rlgames.foreign.state_dict.files import Tensors, listing, networks_in
from rlgames.foreign.state_dict.layers import layers_of, role
from rlgames.foreign.state_dict.network import StateDictPlayer, Style
from rlgames.foreign.state_dict.settings import ACTIVATIONS, AUTO, Reading
from rlgames.foreign.state_dict.wiring import Wiring, wirings, written

EPISODES, MOST_SHAPES = 64, 24
# A greedy network can dither for a whole episode, and a wrong reading may just happen not to.
EPSILON = 0.05


class Shape(NamedTuple):
    """One of the file's networks, wired in one way."""

    key: str
    wiring: Wiring
    left_out: list[str]
    styles: list[Style]  # the plainest first


Candidate = tuple[int, int]  # a shape and one of its styles, so that the lesser is the plainer


def read(path: Path, simulator: Simulator, score: Metric, reading: Reading) -> tuple[Player, str]:
    sizes = simulator.observation_space.shape[0], simulator.action_count
    networks = networks_in(path, reading.weights_key)
    shapes = _shapes(path, networks, reading, *sizes)

    def player(candidate: Candidate) -> Player:
        key, wiring, _, styles = shapes[candidate[0]]
        support = next((v for name, v in networks[key].items() if role(name) == "support"), None)
        return StateDictPlayer(wiring, styles[candidate[1]], *sizes, support)

    def play(player: Player) -> np.ndarray:
        no_reward = RewardScheme("none")
        totals = play_episodes(simulator, player, no_reward, EPISODES, stream=Stream.VALIDATION)
        return score.measure(totals)

    chosen, why = (0, 0), ""
    if len(shapes) > 1 or len(shapes[0].styles) > 1:
        scores = _search(shapes, lambda each: play(ExploringPlayer(player(each), EPSILON)))
        chosen = _choose(shapes, scores, play(RandomPlayer()))
        why = _why(shapes, scores, chosen)
    said = ", ".join(_settings(shapes, chosen))
    if left_out := shapes[chosen[0]].left_out:
        said += f", leaving out {', '.join(left_out)}"
    return player(chosen), f"Read {path} with {said}{why}."


def _shapes(
    path: Path, networks: dict[str, Tensors], reading: Reading, inputs: int, actions: int
) -> list[Shape]:
    shapes, faults = [], []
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
            shapes.append(Shape(key, wiring, left_out, _styles(wiring, reading, inputs, actions)))
    if not shapes:
        raise UserError(f"cannot use {path}: {faults[0]}")
    return shapes[:MOST_SHAPES]


def _styles(wiring: Wiring, reading: Reading, inputs: int, actions: int) -> list[Style]:
    def options(given: str, applies: object, usual: Sequence[str]) -> Sequence[str | None]:
        return [None] if not applies else usual if given == AUTO else [given]

    chain = wiring.to_actions
    depth = max(sum(not layer.is_norm for layer in each) for each in wiring)
    norms = [layer for each in wiring for layer in each[1:-1] if layer.is_norm]
    # What a batch norm saw after a ReLU has no negative mean.
    after = all(norm.mean is not None and norm.mean.min() >= 0 for norm in norms)
    choices = (
        options(reading.activation, depth > 1, ACTIVATIONS),
        options(reading.norm_side, norms, ("after", "before") if after else ("before", "after")),
        options(reading.frame_order, chain[0].inputs > inputs, ("oldest", "newest", "interleaved")),
        options(reading.distribution, chain[-1].outputs > actions, ("categorical", "quantiles")),
    )
    return list(itertools.starmap(Style, itertools.product(*choices)))


def _search(
    shapes: list[Shape], play: Callable[[Candidate], np.ndarray]
) -> dict[Candidate, np.ndarray]:
    """From the plainest, vary the shape alone and the style alone, until the best stays put."""
    scores: dict[Candidate, np.ndarray] = {}
    best = (0, 0)
    while True:
        shape, style = best
        alike = [(shape, other) for other in range(len(shapes[shape].styles))]
        wanted = shapes[shape].styles[style].activation
        for other, each in enumerate(shapes):
            activations = [style.activation for style in each.styles]
            alike.append((other, activations.index(wanted) if wanted in activations else 0))
        untried = [each for each in dict.fromkeys(alike) if each not in scores]
        if not untried:
            return scores
        scores |= {each: play(each) for each in untried}
        best = max(scores, key=lambda each: scores[each].mean())


def _choose(
    shapes: list[Shape], scores: dict[Candidate, np.ndarray], chance: np.ndarray
) -> Candidate:
    best = max(scores.values(), key=np.mean)
    if best.mean() - best.std() <= chance.mean() + chance.std():
        return 0, 0  # an unskilled network's score says nothing of how it should be read

    def plainness(candidate: Candidate) -> tuple[bool, bool]:
        styles = shapes[candidate[0]].styles
        return not candidate[0], styles[candidate[1]].activation == styles[0].activation

    # A wrong activation can lift a half-trained network by half, so it takes more to prove one.
    halfway = (best.mean() + chance.mean()) / 2
    able = [each for each in scores if scores[each].mean() >= halfway]
    plainest = [each for each in able if plainness(each) == max(map(plainness, able))]
    leader = max((scores[each] for each in plainest), key=np.mean)
    return min(each for each in plainest if not _beats(leader, scores[each]))


def _beats(first: np.ndarray, second: np.ndarray) -> bool:
    """By three standard errors, on the same episodes."""
    gaps = first - second
    return bool(gaps.mean() > 3 * gaps.std() / np.sqrt(len(gaps)))


def _why(shapes: list[Shape], scores: dict[Candidate, np.ndarray], chosen: Candidate) -> str:
    best = max(scores, key=lambda each: scores[each].mean())
    said = f"; of {len(scores)} readings tried on validation episodes, it "
    if chosen == (0, 0):
        said += f"is the plainest, and scored {scores[chosen].mean():.1f}"
    else:
        said += f"scored {scores[chosen].mean():.1f}, and the plainest {scores[0, 0].mean():.1f}"
    if _beats(scores[best], scores[chosen]):
        own = _settings(shapes, chosen)
        changes = ", ".join(each for each in _settings(shapes, best) if each not in own)
        said += f" ({changes} scored {scores[best].mean():.1f}, and a setting can choose it)"
    return said


def _settings(shapes: list[Shape], candidate: Candidate) -> list[str]:
    key, wiring, _, styles = shapes[candidate[0]]
    settings = {"weights_key": key, "wiring": wiring, **styles[candidate[1]]._asdict()}
    return [f"{name}={value}" for name, value in settings.items() if value]
