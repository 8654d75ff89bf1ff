"""A fifth game: name the side of a coin that is in plain view, five times, until time is up."""

from pathlib import Path

import numpy as np
import pygame
from gymnasium.spaces import Box

from reward_schemes import Catalog, RewardScheme
from rlgames import Game, Metric, Observation, Settings, Simulator, event_type, setting, total
from rlgames.core.metrics import Goal
from rlgames.drawing.view import Controls, View

CATALOG = Catalog(
    events={"step": "Steps taken.", "right": "Right answers."},
    schemes=(RewardScheme("wage", {"step": 1}), RewardScheme("merit", {"right": 1})),
)


class Options(Settings):
    rounds: int = setting(5, "Steps in an episode.", "option", ge=1)


class ToySimulator(Simulator):
    observation_space = Box(0, 1, (2,), np.float32)
    action_count = 2
    event_type = event_type(CATALOG)

    def __init__(self, rounds):
        self.rounds = rounds

    def start(self, seeds):
        state = np.zeros(len(seeds), [("coins", "u8"), ("round", "i8")])
        state["coins"] = seeds
        return state

    def observe(self, state):
        return Observation(
            np.eye(2, dtype=np.float32)[state["coins"] % 2], np.ones((len(state), 2), bool)
        )

    def advance(self, state, actions, events):
        events["right"] = actions == state["coins"] % 2
        state["coins"] //= 2
        state["round"] += 1
        events["step"] = events["elapsed"] = 1
        events["truncated"] = state["round"] == self.rounds


class ToyView(View):
    size = (33, 21)

    def draw(self, surface, scene):
        surface.fill("white" if scene.state["coins"] % 2 else "blue")


class ToyControls(Controls):
    instructions = "Any key"

    def handle(self, event, scene):
        if event.type == pygame.KEYDOWN:
            self.pending = 1


class Toy(Game):
    """Name the coin."""

    name, rewards, options = "toy", CATALOG, Options
    presets = Path(__file__).with_name("toy_presets.toml")

    def simulator(self, options):
        return ToySimulator(options.rounds)

    def metrics(self, options):
        return (Metric("right", total("right"), goal=Goal(3.6, 20)),)

    def view(self, options):
        return ToyView()

    def controls(self, options):
        return ToyControls()
