"""A study's plan, and the claim on a folder: one plan to a folder, and one process in it."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from rlgames.core.digests import digest
from rlgames.core.errors import UserError
from rlgames.core.storage import replacing
from rlgames.runs.folders import RUNS, FolderInUseError, claim, numbered
from rlgames.runs.outputs import PLAN_FILE, STUDY_FILES

# What a folder must match for its trials to count, in parts that a refusal can name.
Plan = dict[str, dict[str, Any]]


@contextmanager
def claimed_folder(name: str, plan: Plan, out: Path | None) -> Iterator[Path]:
    """`out`, or a folder named after the plan, so that the same command continues."""
    name = f"{name}-{digest(json.dumps(plan), 8)}"
    for folder in [out] if out else numbered(RUNS / name):
        _require_same_plan(folder, plan)
        with ExitStack() as stack:
            try:
                stack.enter_context(claim(folder, name, "trials/lock"))
            except FolderInUseError:
                if out:
                    raise
                continue
            update_plan(folder, plan)
            yield folder
            return


def read_plan(folder: Path) -> Plan:
    file = folder / PLAN_FILE
    try:
        return dict(json.loads(file.read_text())) if file.exists() else {}
    except (TypeError, ValueError):
        raise UserError(f"{file} is damaged; choose another --out") from None


def update_plan(folder: Path, parts: Plan) -> None:
    with replacing(folder / PLAN_FILE) as temporary:
        temporary.write_text(json.dumps(read_plan(folder) | parts, indent=1))


def _require_same_plan(folder: Path, plan: Plan) -> None:
    if before := read_plan(folder):
        changed = [
            "settings" if part == "setups" else part
            for part, now in json.loads(json.dumps(plan)).items()
            if list(before.get(part, {}).items()) != list(now.items())
        ]
        if changed:
            what = " and ".join(changed)
            raise UserError(f"{folder} holds a study with other {what}; choose another --out")
        return
    for name in (*STUDY_FILES, "search", "config.toml"):
        if (folder / name).exists():
            raise UserError(f"{folder} already holds a {name}; choose another --out")
