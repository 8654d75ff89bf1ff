"""A Unity player as a Banana simulator.

Unity tells us no positions, so its record holds the agent at the centre, facing north, among the
bananas that its rays touch. The view draws that like any other game.
"""

from pathlib import Path

import numpy as np

from reward_schemes import Events
from rlgames.core.kernels import Record
from rlgames.core.randomness import short_seed
from rlgames.core.simulator import Observation
from rlgames.foreign.unity.link import Feedback
from rlgames.foreign.unity.pool import Pool
from rlgames.games.banana import observation as seen
from rlgames.games.banana.rules import STATE, TICKS_PER_STEP, YELLOW_COUNT
from rlgames.games.banana.simulator import BananaSimulator
from rlgames.games.banana.unity_layout import in_our_layout

MIRROR = np.dtype([*STATE.descr, ("mask", bool, 4), ("borrowed", object)])
MOST_STEPS = 3000  # This ends an episode in a build that never does.
OUT_OF_SIGHT = 1000.0


class UnitySimulator(BananaSimulator):
    """Plays one game at a time in a Unity build."""

    external = True
    largest_batch = 1

    def __init__(self, path: Path, timeout: float) -> None:
        super().__init__()
        self.pool = Pool(path, timeout)

    def start(self, seeds: np.ndarray) -> np.ndarray:
        state = np.zeros(len(seeds), MIRROR)
        live = self.watched == "live"
        players = [self.pool.borrow(short_seed(seed), live) for seed in seeds.tolist()]
        state["borrowed"] = np.array(players)
        for game in state:
            self._mirror(game, game["borrowed"].player.reset())
        return state

    def observe(self, state: np.ndarray) -> Observation:
        return Observation(state["observation"].copy(), state["mask"].copy())

    def advance(self, state: np.ndarray, actions: np.ndarray, events: Events) -> None:
        for game, action, happened in zip(state, actions.tolist(), events, strict=True):
            feedback = game["borrowed"].player.step(action)
            happened["nearness_before"] = seen.yellow_nearness(game["observation"].copy())
            self._mirror(game, feedback)
            happened["nearness_after"] = seen.yellow_nearness(game["observation"].copy())
            # Only the sum is reported, so a yellow and a blue in one step cancel.
            for colour, count in (("yellow", feedback.reward), ("blue", -feedback.reward)):
                happened[colour] = max(0.0, count)
                game[colour] += round(max(0.0, count))
            game["tick"] += TICKS_PER_STEP
            overdue = game["tick"] >= MOST_STEPS * TICKS_PER_STEP and not feedback.terminated
            happened["elapsed"], happened["terminated"] = 1, feedback.terminated
            happened["truncated"] = feedback.truncated or overdue
            if happened["terminated"] or happened["truncated"]:
                game["borrowed"].release()

    def _mirror(self, game: Record, feedback: Feedback) -> None:
        """Copy Unity's answer into the record. If it has no observation, the last one stays."""
        game["mask"] = True
        if feedback.observation is None:
            return
        player = game["borrowed"].player
        sizes = len(feedback.observation), player.action_count
        if sizes != (len(game["observation"]), self.action_count):
            raise player.link.failure(
                f"has {sizes[0]} observations and {sizes[1]} actions, where Banana has 37 and 4"
            )
        game["observation"] = in_our_layout(feedback.observation, player)
        game["mask"] = True if feedback.mask is None else feedback.mask
        rays = seen.rays_of(game["observation"])
        game["bananas"]["x"] = OUT_OF_SIGHT
        for first, colour in ((0, seen.YELLOW), (YELLOW_COUNT, seen.BLUE)):
            distances = np.where(
                rays[:, colour], rays[:, seen.DISTANCE] * seen.RAY_LENGTH, OUT_OF_SIGHT
            )
            bananas = game["bananas"][first : first + seen.RAYS]
            bananas["x"], bananas["z"] = distances * seen.RAY_RIGHT, distances * seen.RAY_AHEAD

    def close(self) -> None:
        self.pool.close()
