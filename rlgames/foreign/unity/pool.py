"""Unity players, started as they are needed and lent out for one episode each."""

import weakref
from pathlib import Path
from typing import Protocol

from rlgames.core.errors import import_extra
from rlgames.foreign.unity.link import API_4, Feedback, Link, find_executable


class UnityPlayer(Protocol):
    link: Link
    action_count: int
    sensors: list[tuple[str, int]]  # the name and size of each part of an observation, if told

    def reset(self) -> Feedback: ...

    def step(self, action: int) -> Feedback: ...


class Lease:
    """Gives its player back on `release`, or when its episode is abandoned."""

    def __init__(self, player: UnityPlayer, idle: list[UnityPlayer]) -> None:
        self.player = player
        self.release = weakref.finalize(self, idle.append, player)


class Pool:
    def __init__(self, path: Path, timeout: float) -> None:
        self.program, self.timeout = find_executable(path), timeout
        self.links: list[Link] = []
        self.idle: list[UnityPlayer] = []

    def lease(self, seed: int, real_time: bool) -> Lease:
        """A player takes its seed once, at its start. The seed must be below 2**31."""
        return Lease(self.idle.pop() if self.idle else self._start(seed, real_time), self.idle)

    def _start(self, seed: int, real_time: bool) -> UnityPlayer:
        import_extra("google.protobuf", "unity")
        link = Link(self.program, self.timeout, graphics=real_time)
        self.links.append(link)
        greeting = link.receive()
        if link.service == API_4:
            from rlgames.foreign.unity.api4 import Api4Player

            return Api4Player(link, greeting, seed, real_time)
        modern = import_extra("rlgames.foreign.unity.modern", "unity")
        return modern.ModernPlayer(link, greeting, seed, real_time)

    def close(self) -> None:
        for link in self.links:
            link.close()
