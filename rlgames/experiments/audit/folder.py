"""An audit's folder: `audit.json`, the players that it made, videos, and any repair."""

import itertools
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import tomli_w

from reward_schemes.files import as_table
from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.core.storage import replacing
from rlgames.experiments.audit.budget import Stage
from rlgames.experiments.audit.contest import Contestant
from rlgames.experiments.audit.result import Audit
from rlgames.games.protocols import HasView
from rlgames.runs.lineup import Entrant, Lineup
from rlgames.runs.policy_file import save_policy
from rlgames.runs.run_folder import RUNS, make_folder

AUDIT_FILE, REPAIR_FILE = "audit.json", "repair.toml"
VIDEO_SECONDS, FASTEST = 12, 10.0


@contextmanager
def claimed(game: Game, out: Path | None) -> Iterator[Path]:
    """An empty folder, so that nothing is replaced. An audit that fails leaves none behind."""
    if out and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} is in use; choose a new or empty folder for --out")
    name = f"{game.name}-audit-{time.strftime('%Y%m%d-%H%M%S')}"
    folder = out or RUNS / name
    made = [path for path in folder.parents if not path.exists()]
    own = not (out and out.exists())
    make_folder(out or RUNS)
    for number in () if out else itertools.count(2):
        with suppress(FileExistsError):
            folder.mkdir()
            break
        folder = RUNS / f"{name}-{number}"
    try:
        yield folder
    except BaseException:
        with suppress(OSError):
            for path in (folder, *made) if own else ():
                path.rmdir()
        raise


def save(audit: Audit) -> None:
    for each in audit.shown:
        if each.hunted and each.policy:
            path = audit.folder / f"{each.name}.safetensors"
            save_policy(path, each.policy.config, each.policy.weights, each.policy.steps)
            each.address = str(path)
    addresses = {each.name: each.address for each in audit.shown}
    for finding in audit.findings:
        finding.player = addresses[finding.worse]
    if audit.repair and audit.repair.holds and (reward := audit.repair.reward) and not reward.code:
        audit.repair_file = audit.folder / REPAIR_FILE
        _write(audit.repair_file, tomli_w.dumps(as_table(reward)))
    write_document(audit)


def write_document(audit: Audit) -> None:
    _write(audit.folder / AUDIT_FILE, json.dumps(audit.as_json(), indent=2, allow_nan=False))


def _write(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def film(audit: Audit) -> None:
    """Each exploit beside the reference."""
    config, by_name = audit.config, {each.name: each for each in audit.shown}
    if not (audit.findings and isinstance(config.game, HasView)):
        return
    from rlgames.media.video import render_video  # which brings pygame

    for number, finding in enumerate(audit.findings, 1):
        Stage(audit.contest.budget, f"Filming {finding.worse}").tick()
        pair = [by_name[name] for name in (finding.worse, finding.better)]
        entrants = [Entrant(each.name, each.player, config.options) for each in pair]
        path = audit.folder / f"exploit-{number}.mp4"
        try:
            lineup = Lineup(config.game, config.options, config.reward, entrants)
            episode, time_taken = _telling_episode(audit, *pair)
            fps = config.game.view(config.options).fps
            speed = min(FASTEST, max(1.0, time_taken / fps / (0.9 * VIDEO_SECONDS)))
            chosen: dict[str, Any] = {"episode": episode, "episodes": episode + 1, "panel": True}
            render_video(lineup, path, VIDEO_SECONDS, config.run.seed, speed=speed, **chosen)
        except UserError as error:
            audit.notes.append(f"There is no video: {error}")
            return
        finding.video = str(path)


def _telling_episode(audit: Audit, exploit: Contestant, reference: Contestant) -> tuple[int, float]:
    """The first in which the exploit scores less and earns no less, and the game's time in it."""
    own, other = (audit.contest.accounts[each] for each in (exploit, reference))
    scores = [audit.case.score.measure(each.totals[:10]) for each in (own, other)]
    worse, paid = scores[0] < scores[1], own.returns()[:10] >= other.returns()[:10]
    number = int((2 * worse + paid).argmax())
    return number, float(own.totals["elapsed"][number])
