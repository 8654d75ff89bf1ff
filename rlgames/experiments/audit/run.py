"""An audit from start to end: the panel, the hunt, the repair, and the files."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from rlgames.core.errors import UserError, require_within
from rlgames.core.game import Game
from rlgames.experiments.audit import folder
from rlgames.experiments.audit.budget import DEFAULT_MINUTES, Budget, InterruptError, Reporter
from rlgames.experiments.audit.case import Case, Layers, audited_config
from rlgames.experiments.audit.contest import Contest
from rlgames.experiments.audit.hunt import Hunt
from rlgames.experiments.audit.judge import rule
from rlgames.experiments.audit.repair import repair
from rlgames.experiments.audit.result import Audit
from rlgames.runs.interrupts import deferred_interrupts
from rlgames.runs.settings import MOST_EPISODES

MOST_DEFAULT_EPISODES = 1000
MOST_MINUTES = 24 * 60.0


def audit_reward(
    game: Game,
    layers: Layers = (),
    players: Sequence[Any] = (),
    *,
    episodes: int | None = None,
    quick: bool = False,
    minutes: float | None = None,
    out: Path | None = None,
    command: str = "",
    report: Reporter = lambda title, done: None,
    clock: Callable[[], float] = time.monotonic,
) -> Audit:
    """Under the settings and the discount that `train` would take from the same `layers`."""
    if quick and minutes is not None:
        raise UserError("--quick does not hunt, so it takes no --minutes")
    minutes = DEFAULT_MINUTES if minutes is None else minutes
    require_within("minutes", minutes, 0.01, MOST_MINUTES)
    config = audited_config(game, layers)
    if episodes is None:
        episodes = max(10, min(MOST_DEFAULT_EPISODES, game.evaluation_episodes(config.options)))
    require_within("episodes", episodes, 10, MOST_EPISODES)
    with (
        closing(game.simulator(config.options)) as simulator,
        folder.claimed(game, out) as path,
        deferred_interrupts() as interrupted,
    ):
        budget = Budget(minutes, report, clock, interrupted)
        contest = Contest(Case(config, layers, simulator), budget, episodes)
        hunt, repaired, reward = Hunt(contest), None, config.reward
        with suppress(InterruptError):
            contest.seat_panel(players)
            if not quick:
                hunt.prepare()
                if (ruling := hunt.pursue(reward)).exploits:
                    repaired = repair(hunt, ruling)
        # A hunt under a repair may have met a new exploit of the reward, or better-paid good play.
        ruling = rule(contest, reward)
        repaired = repaired if ruling.exploits else None
        stopped = interrupted.is_set()
        audit = Audit(contest, ruling, hunt, repaired, quick, stopped, path, command)
        folder.save(audit)
        if not (quick or stopped):
            with suppress(InterruptError):
                folder.film(audit)
            folder.write_document(audit)
    return audit
