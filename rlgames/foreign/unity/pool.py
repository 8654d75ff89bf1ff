"""Unity players, started as they are needed and lent out for one episode each."""

import weakref
from pathlib import Path
from typing import Protocol

from rlgames.core.errors import import_extra
from rlgames.foreign.unity.link import API_4, Feedback, Link, find_executable


class UnityPlayer(Protocol):
    """A running build, whichever protocol it speaks."""

    link: Link
    action_count: int
    # These are the name and size of each part of an observation. API-4 does not tell them.
    sensors: list[tuple[str, int]]

    def reset(self) -> Feedback: ...

    def step(self, action: int) -> Feedback: ...


class BorrowedPlayer:
    """Its player goes back to the pool on `release`, or once nothing refers to this object."""

    def __init__(self, player: UnityPlayer, idle: list[UnityPlayer]) -> None:
        self.player = player
        self.release = weakref.finalize(self, idle.append, player)


class Pool:
    """The processes of one build. They are slow to start, so an idle one is used again."""

    def __init__(self, path: Path, timeout: float) -> None:
        self.program, self.timeout = find_executable(path), timeout
        self.links: list[Link] = []
        self.idle: list[UnityPlayer] = []

    def borrow(self, seed: int, real_time: bool) -> BorrowedPlayer:
        """Lend an idle player, or start one. Only a new one takes `seed`, which is below 2**31."""
        player = self.idle.pop() if self.idle else self._start(seed, real_time)
        return BorrowedPlayer(player, self.idle)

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
