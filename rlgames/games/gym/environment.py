"""A user's environment for the length of one command: its copies, and what is known of it."""

import logging
import time
from functools import cached_property

from rlgames.core import lifetime
from rlgames.core.interrupts import add_guard
from rlgames.games.gym.description import Description
from rlgames.games.gym.independence import Obstacle
from rlgames.games.gym.making import Maker
from rlgames.games.gym.options import MOST_STEPS, Options
from rlgames.games.gym.probe import Probe
from rlgames.games.gym.stepping import Copies, first_copy
from rlgames.games.gym.workers import Workers, spread

_log = logging.getLogger(__name__)


def environment_of(options: Options) -> "Environment":
    """All of a command shares one, so that its test is played on the very copy that it trained."""
    maker = Maker(options.env, options.env_arg)
    key = maker.identity, options.one_copy
    return lifetime.shared(key, lambda: Environment(maker, bool(options.one_copy)))


class Environment:
    def __init__(self, maker: Maker, one_copy: bool) -> None:
        self.maker, self.name, self.one_copy = maker, maker.name, one_copy
        add_guard()
        _log.info(f"Opening {self.name}...")
        began, first = time.monotonic(), first_copy(maker)
        self.making_seconds = time.monotonic() - began
        try:
            self.description = Description.of(first)
        except BaseException:
            first.close()
            raise
        self.copies = Copies(maker, self.description, made={0: first})
        self.in_play: dict[int, object] = {}  # the episode that each busy copy is playing
        self.watchers = 0  # the windows and videos that have a copy of their own open
        self.has_capped = False
        self._steppers: dict[int, Copies | Workers] = {}

    @cached_property
    def probe(self) -> Probe:
        """It is played only when this is first asked for."""
        return Probe.of(self.copies, self.one_copy)

    @property
    def ban_on_copies(self) -> Obstacle | None:
        """Why no second copy may be opened, even where a user's command calls for one."""
        if self.one_copy:
            return Obstacle.ASKED
        return Obstacle.SINGLE if self.probe.obstacle is Obstacle.SINGLE else None

    def cap(self, options: Options) -> int | None:
        """The steps after which we cut an episode short."""
        return options.max_steps or (None if self.description.time_limit else MOST_STEPS)

    def stepper(self, processes: int) -> Copies | Workers:
        """What steps the copies: this process, or for a slow environment several."""
        if processes not in self._steppers:
            self._steppers[processes] = spread(self.copies, processes, self.probe)
        return self._steppers[processes]

    def close(self) -> None:
        """Its copies are made again if they are needed again."""
        while self._steppers:
            self._steppers.popitem()[1].close()
        self.copies.close()
