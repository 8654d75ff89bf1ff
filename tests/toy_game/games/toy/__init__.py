"""A fifth game: name the side of a coin that is in plain view, five times, until time is up."""

import numpy as np
import pygame
from gymnasium.spaces import Box

from reward_schemes.toy import CATALOG
from rlgames.core.game import Game
from rlgames.core.metrics import Metric, total
from rlgames.core.settings import Settings, setting
from rlgames.core.simulator import Observation, Simulator, event_type
from rlgames.drawing.view import Controls, View
from rlgames.nn.networks import DenseNetwork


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
    name, title, summary = "toy", "Toy", "Name the coin."
    gymnasium_id, rules_version, steps_per_second = "rlgames/Toy-v0", 1, 5
    rewards, options, architecture = CATALOG, Options, Settings

    def simulator(self, options):
        return ToySimulator(options.rounds)

    def network(self, options, architecture, spec):
        return DenseNetwork(spec, np.ones(2), 2, [16], [])

    def metrics(self, options):
        return (Metric("right", total("right")),)

    def view(self, options):
        return ToyView()

    def controls(self, options):
        return ToyControls()


GAME = Toy()
