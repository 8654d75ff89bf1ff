"""A player process, and the loopback server that it calls.

In both protocols the player is the client: each of its calls carries an observation, and our
reply is the next command. The method that it calls tells which protocol it speaks.
"""

import contextlib
import functools
import os
import queue
import signal
import subprocess
import tempfile
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rlgames.core.errors import CleanStopError, UserError, import_extra

API_4, MODERN = "communicator_objects.UnityToExternal", "communicator_objects.UnityToExternalProto"
GOODBYE = b"\n\x03\x08\x90\x03"  # In either protocol, this is a header with the status 400.
POLL_SECONDS, GRACE_SECONDS = 0.1, 2


class Feedback(NamedTuple):
    """What a player reports of its agent."""

    observation: np.ndarray | None  # It is None if the player has already begun a new episode.
    mask: np.ndarray | None = None
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False


def find_executable(path: Path) -> Path:
    """The program itself, also when given a macOS bundle."""
    program = next(path.expanduser().glob("Contents/MacOS/*"), path.expanduser())
    if not program.is_file():
        raise UserError(f"there is no Unity player at {path}; name its executable file")
    if not os.access(program, os.X_OK):
        raise UserError(f"the Unity player {program} is not executable; run chmod +x on it")
    return program.resolve()


class Link:
    """Starts a player and exchanges messages with it. `close` stops both it and the server."""

    def __init__(self, program: Path, timeout: float, graphics: bool) -> None:
        grpc = import_extra("grpc", "unity")
        self.program, self.timeout, self.service = program, timeout, ""
        self._calls: queue.SimpleQueue[tuple[str, bytes]] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        with contextlib.ExitStack() as stack:
            server = grpc.server(ThreadPoolExecutor(1), options=[("grpc.so_reuseport", 0)])
            for service in (API_4, MODERN):
                answer = functools.partial(_answer, service, self._calls, self._replies)
                methods = {"Exchange": grpc.unary_unary_rpc_method_handler(answer)}
                server.add_generic_rpc_handlers(
                    [grpc.method_handlers_generic_handler(service, methods)]
                )
            self.port = server.add_insecure_port("127.0.0.1:0")
            server.start()
            stack.callback(server.stop, None)
            # Players that share a working directory hang on its log file.
            folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            self.process = self._launch(folder, graphics)
            stack.callback(_dismiss, self.process, self._replies)
            self.close = weakref.finalize(self, stack.pop_all().close)

    def _launch(self, folder: str, graphics: bool) -> subprocess.Popen[bytes]:
        """Each kind of build reads its own port flag, and passes over the other's."""
        flags = [] if graphics else ["-nographics", "-batchmode"]
        flags += ["--port", str(self.port), "--mlagents-port", str(self.port)]
        try:
            return subprocess.Popen(
                [self.program, *flags],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # It must outlive Ctrl-C until the run is saved.
            )
        except OSError as error:
            raise UserError(
                f"cannot start the Unity player {self.program}: {error.strerror}"
            ) from None

    def receive(self) -> bytes:
        """Wait for the player's next call, and fail if it stops or stays silent."""
        deadline = time.monotonic() + self.timeout
        while time.monotonic() < deadline:
            with contextlib.suppress(queue.Empty):
                self.service, call = self._calls.get(timeout=POLL_SECONDS)
                return call
            if (status := self.process.poll()) is not None:
                raise self.failure(f"stopped, with exit status {status}")
        raise self.failure(f"was silent for {self.timeout:g} s (the setting unity_timeout)")

    def exchange(self, reply: bytes) -> bytes:
        self._replies.put(reply)
        return self.receive()

    def failure(self, what: str) -> UserError:
        return CleanStopError(f"the Unity player {self.program.name} {what}")


def _answer(
    service: str, calls: queue.SimpleQueue, replies: queue.SimpleQueue, call: bytes, _: object
) -> bytes:
    """Run in the server's thread: hand a call over to `Link.receive`, and wait for the reply."""
    calls.put((service, call))
    reply = replies.get()
    if reply is GOODBYE:
        replies.put(reply)  # A later call would otherwise wait for ever.
    return reply


def _dismiss(process: subprocess.Popen[bytes], replies: queue.SimpleQueue) -> None:
    """Ask the player to stop, and kill it if it does not."""
    replies.put(GOODBYE)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)
    if hasattr(os, "killpg"):  # This also ends any process that the player started.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
