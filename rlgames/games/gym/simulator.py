"""A Gymnasium environment as a simulator. A game's state is the copy that plays it."""

import logging
import os
import weakref
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from reward_schemes import Catalog, Events
from reward_schemes.function import Amounts, RewardFunction
from rlgames.core.actions import checked_actions
from rlgames.core.errors import UserError
from rlgames.core.frames import NO_ACTION
from rlgames.core.progress import ProgressLines
from rlgames.core.randomness import short_seed
from rlgames.core.simulator import Observation, Simulator, event_type
from rlgames.games.gym import reductions
from rlgames.games.gym.environment import Environment
from rlgames.games.gym.independence import Obstacle
from rlgames.games.gym.instance import calling
from rlgames.games.gym.options import Options
from rlgames.games.gym.random_play import FIRST_SEED
from rlgames.games.gym.stepping import Copies, Outcome, Reading
from rlgames.games.gym.trace import MOST_TRACED, TRACED_STEPS, Moment
from rlgames.games.gym.workers import Workers

BATCH = 16  # copies that play a validation or a test together
SLOW_BATCH, SLOW_TO_MAKE = 2, 0.5  # the same, where making a copy takes over that many seconds
MOST_ENVS, MOST_UNITY_PLAYERS = 128, 4

_log = logging.getLogger(__name__)


class Claim:
    """An episode's hold on its copy. It ends on `release`, or when the episode is abandoned."""

    def __init__(self, number: int, in_play: dict[int, object]) -> None:
        self.token = in_play[number] = object()
        self.release = weakref.finalize(self, _release, number, self.token, in_play)


def _release(number: int, token: object, in_play: dict[int, object]) -> None:
    if in_play.get(number) is token:
        del in_play[number]


class GymSimulator(Simulator):
    external = True

    def __init__(self, options: Options, environment: Environment, catalog: Catalog) -> None:
        description, probe = environment.description, environment.probe
        self.options, self.environment, self.layout = options, environment, description.layout
        self.observation_space, self.has_masks = self.layout.space, probe.has_masks
        self.actions = description.actions
        self.action_space, self.action_count = self.actions.space, self.actions.count
        self.event_type = event_type(catalog)
        self.exclusive = probe.obstacle is not None
        self.repeats = probe.opening is not None or environment.maker.is_unity
        self.largest_batch = SLOW_BATCH if environment.making_seconds > SLOW_TO_MAKE else BATCH
        self.most_envs = MOST_ENVS
        if environment.maker.is_unity:
            self.largest_batch = self.most_envs = MOST_UNITY_PLAYERS
        if self.exclusive:
            self.largest_batch = 1
        space = self.observation_space
        self.state_type = np.dtype(
            [
                ("copy", np.int64),
                ("steps", np.int64),
                ("score", np.float64),
                ("observation", space.dtype, space.shape),
                ("mask", bool, (self.action_count,)),
                ("claim", object),
                ("picture", object),  # what `render` gave, while it is watched
                ("trace", object),  # the latest `Moment`s, while it is watched
            ]
        )
        names = self.event_type.names or ()
        self.reading = Reading(
            columns={name: column for column, name in enumerate(names)},
            needed=frozenset(options.needed_events),
            reduced={name: reductions.split(name) for name in names if ":" in name},
            reward_size=probe.reward_size,
            cap=environment.cap(options),
            gauges=options.gauges,
        )
        self.in_play = environment.in_play

    @property
    def copies(self) -> Copies | Workers:
        return self.shown if self.watched else self.environment.stepper(self.options.processes)

    @cached_property
    def shown(self) -> Copies:
        """A window or a video needs a copy of its own, which is made to render."""
        environment = self.environment
        obstacle = environment.ban_on_copies or environment.probe.obstacle
        if obstacle and (environment.ban_on_copies or obstacle is Obstacle.SHARED):
            if environment.watchers:
                raise UserError(f"{environment.name} shows one player at a time: {obstacle.value}")
            environment.copies.close()
        environment.watchers += 1
        extra: dict[str, Any] = {}
        if mode := environment.description.render_mode:
            os.environ.setdefault("SDL_AUDIODRIVER", "dummy")  # or `pygame.init` looks for speakers
            extra["render_mode"] = mode
        if self.watched == "live" and environment.maker.is_unity:
            extra["real_time"] = True
        self.in_play = {}
        return replace(environment.copies, extra=extra, made={}, episodes={})

    def start(self, seeds: np.ndarray) -> np.ndarray:
        copies, state = self.copies, np.zeros(len(seeds), self.state_type)
        if self.exclusive and len(seeds) > 1:
            self._allow_several()
        if self.exclusive:
            self.in_play.clear()
        free = (number for number in count() if number not in self.in_play)
        for row, number in zip(range(len(state)), free, strict=False):
            state["copy"][row], state["claim"][row] = number, Claim(number, self.in_play)
        state["picture"] = None
        short_seeds = [*map(short_seed, seeds.tolist())]
        self._show(state, copies.reset(state["copy"].tolist(), short_seeds, self.reading))
        if self.watched:
            self._trace(state, np.full(len(state), NO_ACTION))
        return state

    def _allow_several(self) -> None:
        """Only a user who has set `envs` starts several games where we would keep to one copy."""
        name, obstacle = self.environment.name, self.environment.probe.obstacle
        assert obstacle
        if ban := self.environment.ban_on_copies:
            raise UserError(f"{name} needs envs=1, because {ban.value}")
        _log.warning(f"As envs is set, {name} trains on several copies, although {obstacle.value}.")
        self.exclusive = False

    @property
    def episodes_used(self) -> int:
        copy = self.environment.copies.made.get(0)
        return copy.resets if copy and self.environment.probe.obstacle is Obstacle.SEQUENCE else 0

    def skip_episodes(self, used: int) -> None:
        environment = self.environment
        if environment.probe.obstacle is not Obstacle.SEQUENCE:
            return
        copy, lines = environment.copies.get(0), ProgressLines("Passing the episodes of training")
        while copy.resets < used:
            with calling(copy.global_generators):
                copy.reset(FIRST_SEED + copy.resets)
            lines.update(copy.resets / used, copy.resets)

    def observe(self, state: np.ndarray) -> Observation:
        return Observation(state["observation"].copy(), state["mask"].copy())

    def advance(self, state: np.ndarray, actions: np.ndarray, events: Events) -> None:
        if self.reading.function:
            self.reading = self.reading._replace(function=None)
        self._advance(state, actions, events)

    def step_with(
        self,
        function: RewardFunction,
        state: np.ndarray,
        actions: np.ndarray,
        memories: list[dict[Any, Any]],
    ) -> tuple[Events, list[Amounts]]:
        """The function is called beside each copy, perhaps in a worker, which keeps its memory."""
        if self.reading.function is not function:
            self.reading = self.reading._replace(function=function)
        events = np.zeros(len(state), self.event_type)
        actions = checked_actions(self.action_space, actions, len(state))
        return events, self._advance(state, actions, events)

    def _advance(self, state: np.ndarray, actions: np.ndarray, events: Events) -> list[Amounts]:
        if self.exclusive and self.in_play.get(0) is not state["claim"][0].token:
            raise RuntimeError("another game has taken this one's copy of the environment")
        outcome = self.copies.step(state["copy"].tolist(), actions.tolist(), self.reading)
        events.view(np.float64)[:] = outcome.events.ravel()
        for name in {"reward", self.options.score_event}:
            self._require_finite(name, events[name])
        self._show(state, outcome)
        if self.watched:
            self._trace(state, actions)
        state["steps"] += 1
        state["score"] += events[self.options.score_event]
        for claim in state["claim"][events["terminated"] + events["truncated"] > 0]:
            claim.release()
        if events["capped"].any() and not (self.options.max_steps or self.environment.has_capped):
            self.environment.has_capped = True
            _log.warning(
                f"An episode of {self.environment.name} did not end, so it was capped at "
                f"{self.reading.cap:,} steps. --max-steps changes that."
            )
        return outcome.amounts

    def _trace(self, state: np.ndarray, actions: np.ndarray) -> None:
        for game, action in zip(state, actions.tolist(), strict=True):
            moment = Moment(action, game["observation"].ravel()[:MOST_TRACED].astype(float))
            game["trace"] = [*(game["trace"] or ()), moment][-TRACED_STEPS - 1 :]

    def _show(self, state: np.ndarray, outcome: Outcome) -> None:
        observations = outcome.observations
        if observations.dtype.kind == "f":
            self._require_finite("observation", observations)
        for part in self.layout.categorical:
            values = observations[:, part.entries]
            if (values < part.low).any() or (values > part.high).any():
                raise UserError(f"{self.environment.name} gave an observation outside {part.space}")
        state["observation"] = observations.reshape(-1, *self.observation_space.shape)
        state["mask"] = outcome.masks
        if self.watched and self.environment.description.render_mode:
            for row, number in enumerate(state["copy"].tolist()):
                state["picture"][row] = self.shown.render(number)

    def _require_finite(self, what: str, values: np.ndarray) -> None:
        if not (finite := np.isfinite(values)).all():
            name = self.environment.name
            raise UserError(f"{name} gave a non-finite {what}: {values[~finite][0]}")

    def pack(self, observation: Any) -> np.ndarray:
        frame = np.empty(self.observation_space.shape, self.observation_space.dtype)
        try:
            self.layout.pack(observation, frame.reshape(-1))
        except UserError:
            raise UserError(f"an observation should be from {self.layout.source}") from None
        return frame

    def unpack(self, frame: np.ndarray) -> Any:
        return self.layout.unpack(frame)

    def pack_action(self, action: Any) -> np.ndarray:
        return self.actions.pack(action)

    def unpack_action(self, action: np.ndarray) -> Any:
        return self.actions.unpack(action)

    def close(self) -> None:
        """Only a copy of its own. The shared ones stay open until the command ends."""
        if copies := vars(self).pop("shown", None):
            self.environment.watchers -= 1
            copies.close()
