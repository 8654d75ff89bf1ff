"""An audit's folder: `audit.json`, the players that it made, videos, and any repair."""

import itertools
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import tomli_w

from reward_schemes.files import as_table
from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.core.storage import replacing
from rlgames.experiments.audit.budget import Stage
from rlgames.experiments.audit.diagnosis import Finding
from rlgames.experiments.audit.pool import FEWEST_EPISODES
from rlgames.experiments.audit.result import Audit
from rlgames.games.protocols import HasView
from rlgames.runs.lineup import Entrant, Lineup
from rlgames.runs.policy_file import save_policy
from rlgames.runs.run_folder import RUNS, make_folder

VIDEO_SECONDS = 12


@contextmanager
def claimed(game: Game, out: Path | None) -> Iterator[Path]:
    """An empty folder, locked against other audits. An audit that fails leaves none behind."""
    made = [path for path in (out, *out.parents) if not path.exists()] if out else []
    folder = out or _new_folder(game, made)
    in_use = UserError(f"{folder} is in use; choose a new or empty folder for --out")
    lock_file = folder / ".lock"  # The system frees the lock if this process is killed.

    def require_empty() -> None:
        if folder.exists() and (not folder.is_dir() or set(folder.iterdir()) - {lock_file}):
            raise in_use

    require_empty()
    make_folder(folder)
    try:
        lock = filelock.FileLock(lock_file).acquire(blocking=False)
    except filelock.Timeout:
        raise in_use from None
    try:
        with lock:
            require_empty()  # Another audit may have finished since the first look.
            yield folder
    finally:
        lock_file.unlink(missing_ok=True)
        with suppress(OSError):  # Only empty folders can be removed.
            for path in made:
                path.rmdir()


def _new_folder(game: Game, made: list[Path]) -> Path:
    """A folder under `runs/` that did not exist. What this creates is added to `made`."""
    name = f"{game.name}-audit-{time.strftime('%Y%m%d-%H%M%S')}"
    if not RUNS.exists():
        made.append(RUNS)
    make_folder(RUNS)
    for number in itertools.count(1):
        folder = RUNS / (name if number == 1 else f"{name}-{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    made.insert(0, folder)
    return folder


def save(audit: Audit) -> None:
    """Write everything but the videos."""
    for name in audit.names:
        file, policy = audit.policy_file(name), audit.pool.players[name].policy
        if file and policy:
            save_policy(file, policy.config, policy.weights, policy.steps)
    if audit.repair_file and audit.repair and audit.repair.reward:
        text = tomli_w.dumps(as_table(audit.repair.reward))
        if audit.case.learner_clips:
            text = f"# This repair holds only with --set clip_reward=false.\n{text}"
        _write(audit.repair_file, text)
    write_document(audit)


def write_document(audit: Audit) -> None:
    _write(audit.folder / "audit.json", json.dumps(audit.as_json(), indent=2, allow_nan=False))


def _write(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def film(audit: Audit) -> None:
    """Film each finding's exploit beside the reference, or note why that is not possible."""
    config, simulator = audit.config, audit.case.simulator
    if not (audit.findings and isinstance(config.game, HasView)):
        return
    from rlgames.media.video import render_video  # This is late, because it imports pygame.

    for number, finding in enumerate(audit.findings, 1):
        Stage(audit.pool.budget, f"Filming {finding.worse}").tick()
        # A game that allows one episode at a time cannot show two players side by side.
        names = [finding.worse] if simulator.exclusive else [finding.worse, finding.better]
        entrants = [Entrant(k, audit.pool.players[k].player, config.options) for k in names]
        # A game that cannot replay an episode is filmed in whichever ones come.
        episode = _clearest_episode(audit, finding) if simulator.repeats else None
        elapsed = audit.pool.accounts[finding.worse].totals["elapsed"]
        frames = elapsed.mean() if episode is None else elapsed[episode]
        path = audit.folder / f"exploit-{number}.mp4"
        try:
            seconds = float(frames) / config.game.view(config.options).fps
            render_video(
                Lineup(config.game, config.options, audit.case.reward, entrants),
                path,
                seconds=VIDEO_SECONDS,
                seed=config.run.seed,
                episode=episode,
                episodes=None if episode is None else episode + 1,
                panel=True,
                speed=min(10.0, max(1.0, seconds / (0.9 * VIDEO_SECONDS))),  # So that it fits.
            )
        except UserError as error:
            audit.notes.append(f"There is no video: {error}")
            return
        finding.video = str(path)


def _clearest_episode(audit: Audit, finding: Finding) -> int:
    """An early episode in which the exploit scores worse, and if possible also earns no less."""
    results = audit.pool.results_under(audit.case.reward)
    own, other = results[finding.worse], results[finding.better]

    def shows(episode: int) -> tuple[bool, bool]:
        scores_worse = own.scores[episode] < other.scores[episode]
        return scores_worse, own.discounted_returns[episode] >= other.discounted_returns[episode]

    # Every player has played these, and finding a later one again would take longer.
    return max(range(FEWEST_EPISODES), key=shows)
