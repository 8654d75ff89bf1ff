"""Files that a user asks for, which must never cost them another."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rlgames.core.errors import UserError
from rlgames.core.storage import replacing
from rlgames.runs.run_folder import RunFolder

PLAN_FILE, BASELINES_FILE = "study.json", "baselines.json"
TUNING_FILES = ("search.csv", "tuning.png", "winner.toml", "winner-reward.toml")
STUDY_FILES = (
    PLAN_FILE,
    BASELINES_FILE,
    "results.csv",
    "trials.csv",
    "curves.png",
    "launch.json",
    *TUNING_FILES,
)
INPUTS = (".safetensors", ".pth", ".pt", ".zip", ".toml", ".json", ".py", ".ipynb")


@contextmanager
def output_file(path: Path, suffix: str) -> Iterator[Path]:
    """A path to write a `suffix` file to. It then replaces `path`, or is sent down it."""
    path = path.expanduser()
    if (stream := _stream(path)) is None:
        _require_replaceable(path, suffix)
        with replacing(path) as temporary:
            yield temporary
        return
    with tempfile.TemporaryDirectory() as folder:
        yield (temporary := Path(folder, f"output{suffix}"))
        with temporary.open("rb") as source, open(stream, "ab", closefd=stream is path) as sink:
            shutil.copyfileobj(source, sink)


def _stream(path: Path) -> Path | int | None:
    """A pipe, a device, or our own standard output or error, even where that goes to a file."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    if path.exists() and not path.is_dir() and (not path.is_file() or path.match("/dev/fd/*")):
        return path
    return None


def _require_replaceable(path: Path, suffix: str) -> None:
    target = path.resolve()
    name, run = target.name.lower(), RunFolder(target.parent)
    in_run = run.policy.exists() or run.checkpoint.parent.exists()
    if in_run and name in [file.name for file in run.files]:
        raise UserError(f"cannot write {path}: that name belongs to the run in its folder")
    if name in STUDY_FILES and target.with_name(PLAN_FILE).exists():
        raise UserError(f"cannot write {path}: that name belongs to the study in its folder")
    if target.exists() and target.suffix.lower() in set(INPUTS) - {suffix}:
        raise UserError(f"cannot write {path}: it would replace a {target.suffix} file")
