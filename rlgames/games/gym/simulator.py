"""A Gymnasium environment as a simulator. Its state is each episode's slot, and what it shows."""

import logging
import os
import weakref
from functools import cached_property
from typing import Any

import numpy as np

from reward_schemes import Catalog, Events
from rlgames.core.errors import UserError
from rlgames.core.simulator import Observation, Simulator, event_type
from rlgames.games.gym.options import Options
from rlgames.games.gym.stepping import Bank, Outcome
from rlgames.games.gym.survey import Survey
from rlgames.games.gym.workers import Workers, shared

QUICK_TO_MAKE = 0.05  # seconds
MOST_UNITY_PLAYERS = 4  # in a batch

_log = logging.getLogger(__name__)


class Lease:
    """Frees its slot on `release`, or when its episode is abandoned."""

    def __init__(self, slot: int, free: set[int]) -> None:
        self.release = weakref.finalize(self, free.add, slot)


class GymSimulator(Simulator):
    external = True

    def __init__(self, options: Options, survey: Survey, catalog: Catalog) -> None:
        self.options, self.survey, self.layout = options, survey, survey.layout
        self.observation_space, self.has_masks = survey.layout.space, survey.has_masks
        self.first_action, self.action_count = survey.first_action, survey.action_count
        self.event_type, self.cap = event_type(catalog), survey.cap(options)
        space = self.observation_space
        self.state_type = np.dtype(
            [
                ("slot", np.int64),
                ("steps", np.int64),
                ("score", np.float64),
                ("observation", space.dtype, space.shape),
                ("mask", bool, (self.action_count,)),
                ("lease", object),
                ("picture", object),  # what `render` gave, while it is watched
            ]
        )
        self.local = survey.bank(self.event_type.names or ())
        self.largest_batch = MOST_UNITY_PLAYERS if survey.maker.is_unity else 128
        self.slots, self.free = 0, set[int]()
        self.categorical = [part for part in self.layout.parts if part.is_categorical]

    @cached_property
    def bank(self) -> Bank | Workers:
        processes = 1 if self.watched else self.options.processes
        return shared(self.local, processes, self.survey.step_seconds)

    def start(self, seeds: np.ndarray) -> np.ndarray:
        state = np.zeros(len(seeds), self.state_type)
        state["picture"] = None
        for row in range(len(state)):
            if not self.free:
                self.free.add(self.slots)
                self.slots += 1
            self.free.remove(slot := min(self.free))
            state["slot"][row], state["lease"][row] = slot, Lease(slot, self.free)
        anew = not self.training and self.survey.making_seconds < QUICK_TO_MAKE
        extra: dict[str, Any] = {}
        if self.watched and self.survey.render_mode:
            os.environ.setdefault("SDL_AUDIODRIVER", "dummy")  # or `pygame.init` looks for speakers
            extra["render_mode"] = self.survey.render_mode
        if self.watched == "live" and self.survey.maker.is_unity:
            extra["real_time"] = True
        self._show(state, self.bank.reset(state["slot"].tolist(), seeds.tolist(), anew, extra))
        return state

    def observe(self, state: np.ndarray) -> Observation:
        return Observation(state["observation"].copy(), state["mask"].copy())

    def advance(self, state: np.ndarray, actions: np.ndarray, events: Events) -> None:
        outcome = self.bank.step(state["slot"].tolist(), actions.tolist())
        events.view(np.float64)[:] = outcome.events.ravel()
        events["step"] = events["elapsed"] = 1
        for name in {"reward", self.options.score}:
            self._require_finite(name, events[name])
        self._show(state, outcome)
        state["steps"] += 1
        state["score"] += events[self.options.score]
        ended = outcome.events[:, -2:].any(axis=1)
        if self.cap and (capped := (state["steps"] >= self.cap) & ~ended).any():
            events["capped"][capped] = events["truncated"][capped] = 1
            ended |= capped
            self._say_capped()
        for lease in state["lease"][ended]:
            lease.release()

    def _show(self, state: np.ndarray, outcome: Outcome) -> None:
        observations = outcome.observations
        if observations.dtype.kind == "f":
            self._require_finite("observation", observations)
        for part in self.categorical:
            values = observations[:, part.entries]
            if (values < part.low).any() or (values > part.high).any():
                raise UserError(f"{self.survey.name} gave an observation outside {part.space}")
        state["observation"] = observations.reshape(-1, *self.observation_space.shape)
        state["mask"] = outcome.masks
        for row in range(len(state)) if self.watched and self.survey.render_mode else ():
            state["picture"][row] = self.local.render(state["slot"][row])

    def _require_finite(self, what: str, values: np.ndarray) -> None:
        if not (finite := np.isfinite(values)).all():
            raise UserError(f"{self.survey.name} gave a non-finite {what}: {values[~finite][0]}")

    def _say_capped(self) -> None:
        if not (self.options.max_steps or self.survey.has_capped):
            self.survey.has_capped = True
            _log.warning(
                f"An episode of {self.survey.name} did not end, so it was capped at "
                f"{self.cap:,} steps. --max-steps changes that."
            )

    def pack(self, observation: Any) -> np.ndarray:
        frame = np.empty(self.observation_space.shape, self.observation_space.dtype)
        try:
            self.layout.pack(observation, frame.reshape(-1))
        except (TypeError, ValueError, LookupError, OverflowError):
            raise UserError(f"an observation should be from {self.layout.source}") from None
        return frame

    def unpack(self, frame: np.ndarray) -> Any:
        return self.layout.unpack(frame)

    def close(self) -> None:
        vars(self).get("bank", self.local).close()
