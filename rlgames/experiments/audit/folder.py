"""An audit's folder: `audit.json`, the players that it made, videos, and any repair."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tomli_w

from reward_schemes.files import as_table
from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.core.storage import replacing
from rlgames.experiments.audit.budget import Stage
from rlgames.experiments.audit.diagnosis import Finding
from rlgames.experiments.audit.result import Audit
from rlgames.games.protocols import HasView
from rlgames.runs.derived import DerivedPolicy
from rlgames.runs.folders import claim
from rlgames.runs.lineup import BuiltIn, Lineup, NamedPlayer
from rlgames.runs.policy_file import save_policy

LOCK_FILE = ".lock"
VIDEO_SECONDS = 12
MOST_EPISODES_TO_CHOOSE_FROM = 100  # Finding a later one again would take longer.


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
        player = audit.population.players[name]
        policy = player.policy
        if not policy and isinstance(player.argument, BuiltIn):
            policy = DerivedPolicy.of(audit.config, {}, steps=0, base=player.argument)
        # A player with a role is saved under that too, so that it has the same file in any audit.
        for stem in filter(None, [name if player.made_for else None, audit.roles.get(name)]):
            if policy:
                save_policy(audit.policy_file(stem), policy.config, policy.weights, policy.steps)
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
    """Film each finding's bad player beside the reference, or note why that is not possible."""
    config, simulator, population = audit.config, audit.case.simulator, audit.population
    if not (audit.findings and isinstance(config.game, HasView)):
        return
    from rlgames.media.video import FASTEST, render_video  # This is late, as it imports pygame.

    for number, finding in enumerate(audit.findings, 1):
        Stage(population.budget, "Filming").tick()
        # A game that allows one episode at a time cannot show two players side by side.
        names = [finding.worse] if simulator.exclusive else [finding.worse, finding.better]
        players = [
            NamedPlayer(audit.roles[k], population.players[k].player, config.options) for k in names
        ]
        # A game that cannot replay an episode is filmed in whichever ones come.
        episode = _clearest_episode(audit, finding) if simulator.repeats else None
        lengths = [population.accounts[name].totals["elapsed"] for name in names]
        frames = max(each.mean() if episode is None else each[episode] for each in lengths)
        path = audit.folder / ("trap.mp4" if audit.trap else f"exploit-{number}.mp4")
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
                speed=min(FASTEST, max(1.0, seconds / (0.9 * VIDEO_SECONDS))),
            )
        except UserError as error:
            audit.notes.append(f"There is no video: {error}")
            return
        finding.video = str(path)


def _clearest_episode(audit: Audit, finding: Finding) -> int:
    """The first episode in which the bad player scores worse and, if it is an exploit, earns more.

    The video shows the undiscounted return, so an episode that leads in that comes first.
    """
    results = audit.population.results_under(audit.case.reward)
    own, other = results[finding.worse], results[finding.better]

    def shows_the_finding(episode: int) -> tuple[bool, float, float]:
        plain = own.returns[episode] - other.returns[episode]
        discounted = own.discounted_returns[episode] - other.discounted_returns[episode]
        sign = -1 if audit.trap else 1
        is_worse = own.scores[episode] < other.scores[episode]
        return is_worse, np.sign(sign * plain), np.sign(sign * discounted)

    played = min(len(own.scores), len(other.scores), MOST_EPISODES_TO_CHOOSE_FROM)
    return max(range(played), key=shows_the_finding)
