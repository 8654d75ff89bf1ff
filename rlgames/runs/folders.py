"""Claiming the folder of a run, a study or an audit, so that no two processes work in one."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from rlgames.core.errors import UserError

RUNS = Path("runs")


class FolderInUseError(UserError):
    """Another process has claimed the folder."""


@contextmanager
def claim(out: Path | None, name: str, lock: str) -> Iterator[Path]:
    """`out`, or a new folder under `runs/` that has this `name` and the time.

    It is held by the file `lock` within it, which the system frees if this process is killed.
    Folders that were made for it are removed again if nothing is left in them.
    """
    folder = out or RUNS / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    made = [path for path in folder.parents if not path.exists()]
    if out is None:
        folder = _new_folder(folder)
    file = folder / lock
    inner = [path for path in (file.parent, folder) if not path.exists() or out is None]
    make_folder(file.parent)
    try:
        held = filelock.FileLock(file).acquire(blocking=False)
    except filelock.Timeout:
        raise FolderInUseError(f"{folder} is in use by another process") from None
    try:
        with held:
            yield folder
    finally:
        with suppress(OSError):
            if all(path in (file, file.parent) for path in folder.rglob("*")):
                file.unlink(missing_ok=True)
                for path in dict.fromkeys([*inner, *made]):
                    path.rmdir()


def is_claimed(lock: Path) -> bool:
    """Whether a process holds this lock now."""
    try:
        if lock.exists():
            with filelock.FileLock(lock).acquire(blocking=False):
                return False
    except OSError as error:
        return isinstance(error, filelock.Timeout)
    return False


def numbered(path: Path) -> Iterator[Path]:
    """The path, and then its names with -2, -3 and so on."""
    yield path
    yield from (path.with_name(f"{path.name}-{number}") for number in itertools.count(2))


def _new_folder(path: Path) -> Path:
    """Making a folder is what reserves its name, since only one process can succeed at that."""
    make_folder(path.parent)
    for folder in numbered(path):
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot make the folder {path}: {error.strerror}") from None
