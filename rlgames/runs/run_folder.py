"""The folder that holds one run."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import tomli_w

from reward_schemes.files import read_toml
from rlgames.core.errors import UserError
from rlgames.core.storage import replacing
from rlgames.games import Game
from rlgames.runs.config import Config
from rlgames.runs.policy_file import POLICY_FILE

RUNS = Path("runs")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.toml"
        self.metrics = path / "metrics.csv"
        self.curves = path / "curves.png"
        self.episodes = path / "episodes.png"
        self.tensorboard = path / "tensorboard"
        self.policy = path / POLICY_FILE
        self.checkpoint = path / "checkpoint" / "state.safetensors"

    @classmethod
    def fresh(cls, game: Game) -> "RunFolder":
        """A new folder under `runs/`. Making it is what claims its name."""
        name = f"{game.name}-{time.strftime('%Y%m%d-%H%M%S')}"
        make_folder(RUNS)
        for number in itertools.count(1):
            path = RUNS / (name if number == 1 else f"{name}-{number}")
            try:
                path.mkdir()
            except FileExistsError:
                continue
            break
        return cls(path)

    def snapshot(self, steps: int) -> Path:
        make_folder(self.path / "snapshots")
        return self.path / "snapshots" / f"step-{steps:09d}.safetensors"

    def require_unused(self) -> None:
        for file in (self.config, self.metrics, self.curves, self.policy, self.checkpoint):
            if file.exists():
                raise UserError(
                    f"{self.path} already holds a run's {file.name}; "
                    "continue that run with --resume, or choose another --out"
                )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out. The system frees the lock if this one is killed."""
        make_folder(self.checkpoint.parent)
        try:
            lock = filelock.FileLock(self.checkpoint.with_name("lock")).acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(f"another process is training in {self.path}") from None
        with lock:
            for orphan in self.checkpoint.parent.glob(".tmp*"):  # of safetensors, after a kill
                orphan.unlink()
            yield

    def write_config(self, config: Config) -> None:
        text = tomli_w.dumps(config.as_table())
        if config.reward.code:
            text += (
                f"\n# Reward terms computed by code: {', '.join(map(repr, config.reward.code))}\n"
            )
        with replacing(self.config) as draft:
            draft.write_text(text, encoding="utf-8")


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot make the folder {path}: {error.strerror}") from None


def latest_run(game: Game) -> Path | None:
    """The game's run under `runs/` whose policy was saved last."""
    policies = sorted(RUNS.glob(f"*/{POLICY_FILE}"), key=lambda file: -file.stat().st_mtime)
    for policy in policies:
        try:
            if read_toml(RunFolder(policy.parent).config).get("game") == game.name:
                return policy.parent
        except ValueError:
            continue
    return None
