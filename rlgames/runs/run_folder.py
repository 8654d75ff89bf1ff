"""The folder that holds one run."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from reward_schemes import SchemeError
from reward_schemes.files import read_toml
from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.core.storage import replacing
from rlgames.runs.config import Config, Table
from rlgames.runs.folders import RUNS, claim, is_claimed, make_folder
from rlgames.runs.migrations import migrate_config_file

LOCK_FILE = "checkpoint/lock"
POLICY_FILE = "policy.safetensors"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.toml"
        self.metrics = path / "metrics.csv"
        self.episodes = path / "episodes.csv"
        self.test = path / "test.json"
        self.launch = path / "launch.json"
        self.curves = path / "curves.png"
        self.episodes_plot = path / "episodes.png"
        self.tensorboard = path / "tensorboard"
        self.policy = path / POLICY_FILE
        self.checkpoint = path / "checkpoint" / "state.safetensors"

    @property
    def files(self) -> list[Path]:
        return [file for file in vars(self).values() if file not in (self.path, self.tensorboard)]

    def snapshot(self, steps: int) -> Path:
        make_folder(self.path / "snapshots")
        return self.path / "snapshots" / f"step-{steps:09d}.safetensors"

    def require_unused(self) -> None:
        for file in self.files:
            if file.exists():
                raise UserError(
                    f"{self.path} already holds a run's {file.name}; "
                    "continue that run with --resume, or choose another --out"
                )

    @property
    def in_use(self) -> bool:
        """Whether a process is training in it now."""
        return is_claimed(self.path / LOCK_FILE)

    def remove_temporary_files(self) -> None:
        """Ours and those of safetensors, which a kill may have left behind."""
        temporaries = [f".{file.stem}.*.partial{file.suffix}" for file in self.files]
        for folder in (self.path, self.checkpoint.parent):
            for pattern in (*temporaries, ".tmp??????"):
                for orphan in folder.glob(pattern):
                    orphan.unlink()

    def read_settings(self) -> Table:
        """As plain data, which needs none of the code that the run was made with."""
        try:
            table = read_toml(self.config)
        except SchemeError as error:
            raise UserError(str(error)) from None
        if not ({"game", "agent"} <= table.keys() and isinstance(table.get("reward"), dict)):
            raise UserError(f"{self.config} is not the settings of a run")
        return migrate_config_file(self.config, table)

    def read_log(self) -> pd.DataFrame:
        return _read_numbers(self.metrics, "steps", "episodes", "seconds", "validation")

    def read_episodes(self) -> pd.DataFrame:
        return _read_numbers(self.episodes, "episode", "steps")

    def write_config(self, config: Config) -> None:
        with replacing(self.config) as temporary:
            temporary.write_text(tomli_w.dumps(config.as_saved()), encoding="utf-8")


def _read_numbers(path: Path, *columns: str) -> pd.DataFrame:
    """A file that is not written yet has no rows."""
    if not path.exists():
        return pd.DataFrame(columns=columns, dtype=float)
    try:
        table = pd.read_csv(path, dtype=float).dropna(subset=columns[:2])
        return table.astype(dict.fromkeys(columns, float) | dict.fromkeys(columns[:2], int))
    except (OSError, KeyError, ValueError):
        raise UserError(f"{path} is damaged, or was saved again by another program") from None


def read_json(path: Path, *keys: str) -> dict[str, Any]:
    """One of our own documents, which has all of `keys`."""
    with suppress(OSError, ValueError):
        document = json.loads(path.read_text(encoding="utf-8-sig"))
        if isinstance(document, dict) and document.keys() >= set(keys):
            return document
    raise UserError(f"{path} is damaged")


@contextmanager
def claimed(config: Config, out: Path | None, resume: bool) -> Iterator[RunFolder]:
    """The run's folder, locked, and at once resumable: its settings are all that a start needs.

    A run that fails before its first checkpoint leaves nothing behind.
    """
    if out and not resume:
        RunFolder(out).require_unused()  # before the claim, which would leave a lock in it
    with claim(out, config.game.name, LOCK_FILE) as path:
        folder = RunFolder(path)
        if not resume:
            folder.require_unused()
        folder.remove_temporary_files()
        if is_new := not folder.config.exists():
            folder.write_config(config)
        try:
            yield folder
        except Exception:
            if is_new and not folder.checkpoint.exists():
                folder.config.unlink()
                folder.launch.unlink(missing_ok=True)
            raise


def is_run(path: Path) -> bool:
    return (path / POLICY_FILE).is_file()


def latest_run(game: Game) -> Path | None:
    """The game's run under `runs/` whose policy was saved last."""
    policies = sorted(RUNS.glob(f"*/{POLICY_FILE}"), key=lambda file: -file.stat().st_mtime)
    for policy in policies:
        with suppress(ValueError):
            if read_toml(RunFolder(policy.parent).config).get("game") == game.name:
                return policy.parent
    return None
