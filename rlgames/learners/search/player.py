"""Batched tree search, with one network call for all games in each simulation."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from reward_schemes import RewardScheme
from rlgames.core.frames import NO_ACTION
from rlgames.core.player import Player, Turn
from rlgames.learners.search.selection import Method, conclude, descend
from rlgames.learners.search.tree import ROOT, add_nodes, attach_nodes, plant_forest
from rlgames.learners.settings import HybridSettings
from rlgames.nn.greedy import tensors_for
from rlgames.nn.networks import ActorCritic

MOST_NODES = 16_384  # in all trees at once, since each holds a copy of its game


class Decision(NamedTuple):
    actions: np.ndarray  # (games,)
    policies: np.ndarray  # (games, actions)


@dataclass
class SearchPlayer(Player):
    network: ActorCritic
    simulator: Any  # which is `Searchable`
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
        return self._evaluate(turn.observations, turn.masks)[0]

    def state_values(self, turn: Turn) -> np.ndarray:
        return self.reward_scale * self._evaluate(turn.observations, turn.masks)[1]

    def preference_network(self) -> nn.Module:
        return self.network

    def standalone(self) -> Player:
        if not self.settings.simulations:
            return self
        return replace(self, settings=self.settings.model_copy(update={"simulations": 0}))

    @torch.inference_mode()
    def _evaluate(
        self, observations: np.ndarray, masks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        inputs = observations[:, None], np.full((len(masks), 1), NO_ACTION), masks
        logits, values = self.network.predict(*tensors_for(self.network, inputs))
        return logits.softmax(dim=1).cpu().numpy(), values.cpu().numpy()

    def search(self, turn: Turn, simulations: int, temperature: float | None = None) -> Decision:
        """With a `temperature` PUCT explores, as in training. Gumbel search always samples."""
        games = len(turn.keys)
        parts = np.array_split(np.arange(games), -(-games * (simulations + 1) // MOST_NODES))
        decisions = [self._search(turn.select(rows), simulations, temperature) for rows in parts]
        return Decision(*map(np.concatenate, zip(*decisions, strict=True)))

    def _search(self, turn: Turn, simulations: int, temperature: float | None) -> Decision:
        settings, simulator, everyone = self.settings, self.simulator, np.arange(len(turn.keys))
        exploring, gumbel = temperature is not None, settings.search == "gumbel"
        method = Method(gumbel, settings.root_actions, float(settings.exploration))
        forest = plant_forest(len(everyone), simulations, simulator.action_count)

        # Each tree plans against one redrawn future, so its branches compare like with like.
        root = turn.state.copy()
        simulator.redraw_hidden(root, turn.keys)
        opaque = np.dtype((np.void, root.itemsize))  # copies far faster than a record
        states = np.empty((simulations + 1, len(everyone)), opaque)
        states[ROOT] = root.view(opaque)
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
            states[number, games] = state.view(opaque)
            observations, masks = simulator.observe(state)
            priors, estimates = self._evaluate(observations, masks)
            masks[events["terminated"] + events["truncated"] > 0] = False
            discounts = self.gamma ** events["elapsed"]
            rewards = self.reward(events, discounts)
            rewards = (rewards.clip(-1, 1) if settings.clip_reward else rewards) / self.reward_scale
            discounts *= 1 - events["terminated"]
            attach_nodes(forest, games, number, parents, edges, rewards, discounts)
            add_nodes(forest, games, number, priors, estimates, masks)
        return Decision(
            *conclude(forest, method, turn.keys, temperature or 0.0, simulator.action_count)
        )

    def _with_noise(self, priors: np.ndarray, turn: Turn) -> np.ndarray:
        """Mix in Dirichlet noise over the legal actions."""
        draws = np.random.default_rng(turn.keys).gamma(self.settings.noise_alpha, size=priors.shape)
        draws = (draws + np.finfo(float).tiny) * turn.masks
        noise = draws / draws.sum(axis=1, keepdims=True)
        return (priors + self.settings.noise_share * (noise - priors)).astype(np.float32)
