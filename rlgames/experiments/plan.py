"""A study's plan, and the claim on a folder: one plan to a folder, and one process in it."""

import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from rlgames.core.errors import UserError
from rlgames.core.storage import replacing
from rlgames.runs.outputs import PLAN_FILE, STUDY_FILES
from rlgames.runs.run_folder import RUNS, make_folder

# What a folder must match for its trials to count, in parts that a refusal can name.
Plan = dict[str, dict[str, Any]]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


@contextmanager
def claimed_folder(name: str, plan: Plan, out: Path | None) -> Iterator[Path]:
    """`out`, or a folder named after the plan, so that the same command continues."""
    name = f"{name}-{digest(json.dumps(plan).encode())[:8]}"
    names = (name if number == 1 else f"{name}-{number}" for number in itertools.count(1))
    candidates: Iterable[Path] = [out] if out else (RUNS / each for each in names)
    for folder in candidates:
        _require_same_plan(folder, plan)
        make_folder(folder / "trials")
        try:
            lock = filelock.FileLock(folder / "trials" / "lock").acquire(blocking=False)
        except filelock.Timeout:
            continue
        with lock:
            update_plan(folder, plan)
            yield folder
        return
    raise UserError(f"another process is working in {out}")


def read_plan(folder: Path) -> Plan:
    file = folder / PLAN_FILE
    try:
        return dict(json.loads(file.read_text())) if file.exists() else {}
    except (TypeError, ValueError):
        raise UserError(f"{file} is damaged; choose another --out") from None


def update_plan(folder: Path, parts: Plan) -> None:
    with replacing(folder / PLAN_FILE) as draft:
        draft.write_text(json.dumps(read_plan(folder) | parts, indent=1))


def _require_same_plan(folder: Path, plan: Plan) -> None:
    if before := read_plan(folder):
        for part, now in json.loads(json.dumps(plan)).items():
            if list(before.get(part, {}).items()) != list(now.items()):
                what = "settings" if part == "setups" else part
                raise UserError(f"{folder} holds a study with other {what}; choose another --out")
        return
    for name in (*STUDY_FILES, "search", "config.toml"):
        if (folder / name).exists():
            raise UserError(f"{folder} already holds a {name}; choose another --out")
