"""An audit's folder: `audit.json`, the players that it made, videos, and any repair."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tomli_w

from reward_schemes.files import as_table
from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.core.storage import replacing
from rlgames.experiments.audit.budget import Stage
from rlgames.experiments.audit.diagnosis import Finding
from rlgames.experiments.audit.population import FEWEST_EPISODES
from rlgames.experiments.audit.result import Audit
from rlgames.games.protocols import HasView
from rlgames.runs.folders import claim
from rlgames.runs.lineup import Lineup, NamedPlayer
from rlgames.runs.policy_file import save_policy

LOCK_FILE = ".lock"
VIDEO_SECONDS = 12


@contextmanager
def claimed(game: Game, out: Path | None) -> Iterator[Path]:
    """An empty folder, locked against other audits. An audit that fails leaves none behind."""

    def require_empty(folder: Path) -> None:
        if folder.exists() and (not folder.is_dir() or {*folder.iterdir()} - {folder / LOCK_FILE}):
            raise UserError(f"{folder} is not empty; choose a new or empty folder for --out")

    if out:
        require_empty(out)
    with claim(out, f"{game.name}-audit", LOCK_FILE) as folder:
        require_empty(folder)  # Another audit may have finished since the first look.
        yield folder
    (folder / LOCK_FILE).unlink(missing_ok=True)


def save(audit: Audit) -> None:
    """Write everything but the videos."""
    for name in audit.names:
        file, policy = audit.policy_file(name), audit.population.players[name].policy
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
    config, simulator, population = audit.config, audit.case.simulator, audit.population
    if not (audit.findings and isinstance(config.game, HasView)):
        return
    from rlgames.media.video import render_video  # This is late, because it imports pygame.

    for number, finding in enumerate(audit.findings, 1):
        Stage(population.budget, f"Filming {finding.worse}").tick()
        # A game that allows one episode at a time cannot show two players side by side.
        names = [finding.worse] if simulator.exclusive else [finding.worse, finding.better]
        players = [NamedPlayer(k, population.players[k].player, config.options) for k in names]
        # A game that cannot replay an episode is filmed in whichever ones come.
        episode = _clearest_episode(audit, finding) if simulator.repeats else None
        elapsed = population.accounts[finding.worse].totals["elapsed"]
        frames = elapsed.mean() if episode is None else elapsed[episode]
        path = audit.folder / f"exploit-{number}.mp4"
        try:
            seconds = float(frames) / config.game.view(config.options).fps
            render_video(
                Lineup(config.game, config.options, audit.case.reward, players),
                path,
                seconds=VIDEO_SECONDS,
                seed=config.run.seed,
                episode=episode,
                episodes=None if episode is None else episode + 1,
                panel=True,
                # A long episode is sped up, so that it ends within the video.
                speed=min(10.0, max(1.0, seconds / (0.9 * VIDEO_SECONDS))),
            )
        except UserError as error:
            audit.notes.append(f"There is no video: {error}")
            return
        finding.video = str(path)


def _clearest_episode(audit: Audit, finding: Finding) -> int:
    """An early episode in which the exploit scores worse, and if possible also earns no less."""
    results = audit.population.results_under(audit.case.reward)
    own, other = results[finding.worse], results[finding.better]

    def shows_the_exploit(episode: int) -> tuple[bool, bool]:
        scores_worse = own.scores[episode] < other.scores[episode]
        return scores_worse, own.discounted_returns[episode] >= other.discounted_returns[episode]

    # Every player has played these, and finding a later one again would take longer.
    return max(range(FEWEST_EPISODES), key=shows_the_exploit)
