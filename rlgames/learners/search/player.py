"""Batched tree search, with one network call for all games in each simulation."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from reward_schemes import RewardScheme
from rlgames.core.frames import NO_ACTION, Inputs
from rlgames.core.player import Player, Turn
from rlgames.learners.actor_critic import ActorCritic
from rlgames.learners.search.selection import Method, conclude, descend
from rlgames.learners.search.tree import ROOT, add_nodes, attach_nodes, empty_forest
from rlgames.learners.settings import HybridSettings

MOST_NODES = 16_384  # This limits all trees together, since each node holds a copy of its game.


class Decision(NamedTuple):
    actions: np.ndarray  # (games,)
    policies: np.ndarray  # (games, actions): the improved policy, which the network should learn


@dataclass
class SearchPlayer(Player):
    """Plays by tree search on copies of the game, guided by a policy and value network."""

    network: ActorCritic
    simulator: Any  # a `Searchable` one
    settings: HybridSettings
    reward: RewardScheme
    reward_scale: float
    gamma: float

    value_name = "preference"

    def act(self, turn: Turn) -> np.ndarray:
        if not self.settings.simulations:
            return self.values(turn).argmax(axis=1)
        return self.search(turn, self.settings.simulations).actions

    def values(self, turn: Turn) -> np.ndarray:
        priors, _ = self._evaluate(turn.observations, turn.masks)
        return priors

    def state_values(self, turn: Turn) -> np.ndarray:
        _, values = self._evaluate(turn.observations, turn.masks)
        return self.reward_scale * values

    def preference_network(self) -> nn.Module:
        return self.network

    def standalone(self) -> Player:
        if not self.settings.simulations:
            return self
        return replace(self, settings=self.settings.model_copy(update={"simulations": 0}))

    def _evaluate(self, observations: np.ndarray, masks: np.ndarray) -> list[np.ndarray]:
        """The network's probability of each action, and its value of each position."""
        inputs = Inputs(observations[:, None], np.full((len(masks), 1), NO_ACTION), masks)
        return self.network.evaluate(inputs)

    def search(self, turn: Turn, simulations: int, temperature: float | None = None) -> Decision:
        """Search each game. PUCT explores if given a `temperature`; Gumbel search always does."""
        games = len(turn.keys)
        parts = np.array_split(np.arange(games), math.ceil(games * (simulations + 1) / MOST_NODES))
        decisions = [self._search(turn.select(rows), simulations, temperature) for rows in parts]
        return Decision(*map(np.concatenate, zip(*decisions, strict=True)))

    def _search(self, turn: Turn, simulations: int, temperature: float | None) -> Decision:
        settings, simulator, everyone = self.settings, self.simulator, np.arange(len(turn.keys))
        exploring, gumbel = temperature is not None, settings.search == "gumbel"
        method = Method(gumbel, settings.root_actions, float(settings.exploration))
        forest = empty_forest(len(everyone), simulations, simulator.action_count)

        # What a player cannot see is drawn anew, once for each tree, so all branches face the same.
        root = turn.state.copy()
        simulator.redraw_hidden(root, turn.keys)
        raw = np.dtype((np.void, root.itemsize))  # Raw bytes copy far faster than records.
        states = np.empty((simulations + 1, len(everyone)), raw)
        states[ROOT] = root.view(raw)
        priors, estimates = self._evaluate(turn.observations, turn.masks)
        if exploring and not gumbel:
            priors = self._with_noise(priors, turn)
        add_nodes(forest, everyone, ROOT, priors, estimates, turn.masks)

        for number in range(1, simulations + 1):
            games, parents, edges = descend(forest, method, turn.keys, number - 1)
            if not len(games):
                continue
            state = states[parents, games].view(root.dtype)
            events = simulator.step(state, forest.edges["action"][edges])
            states[number, games] = state.view(raw)
            observations, masks = simulator.observe(state)
            priors, estimates = self._evaluate(observations, masks)
            masks[events["terminated"] + events["truncated"] > 0] = False
            discounts = self.gamma ** events["elapsed"]
            rewards = self.reward(events, discounts)
            if settings.clip_reward:
                rewards = rewards.clip(-1, 1)
            rewards = rewards / self.reward_scale
            discounts[events["terminated"] > 0] = 0
            attach_nodes(forest, games, number, parents, edges, rewards, discounts)
            add_nodes(forest, games, number, priors, estimates, masks)
        return Decision(
            *conclude(forest, method, turn.keys, temperature or 0.0, simulator.action_count)
        )

    def _with_noise(self, priors: np.ndarray, turn: Turn) -> np.ndarray:
        """Mix in Dirichlet noise over the legal actions."""
        draws = np.random.default_rng(turn.keys).gamma(self.settings.noise_alpha, size=priors.shape)
        draws = np.where(turn.masks, draws + np.finfo(float).tiny, 0)
        noise = draws / draws.sum(axis=1, keepdims=True)
        return (priors + self.settings.noise_share * (noise - priors)).astype(np.float32)
