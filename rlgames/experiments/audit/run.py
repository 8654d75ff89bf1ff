"""An audit from start to end: the baselines, the search, the repair, and the files."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from reward_schemes.scheme import require_known
from rlgames.core.errors import UserError, require_within
from rlgames.core.game import Game
from rlgames.core.interrupts import deferred_interrupts, saving_if_stuck
from rlgames.experiments.audit import folder
from rlgames.experiments.audit.baselines import add_baselines
from rlgames.experiments.audit.budget import DEFAULT_MINUTES, Budget, Reporter
from rlgames.experiments.audit.case import Case, Layers, audited_config, auditing_simulator
from rlgames.experiments.audit.edits import Wishes
from rlgames.experiments.audit.evidence import ruling_so_far, settled_ruling
from rlgames.experiments.audit.population import FEWEST_EPISODES, Population
from rlgames.experiments.audit.repair import find_repair
from rlgames.experiments.audit.result import Audit
from rlgames.experiments.audit.search import ExploitSearch
from rlgames.runs.settings import MOST_EPISODES

MOST_DEFAULT_EPISODES = 1000


def audit_reward(
    game: Game,
    layers: Layers = (),
    players: Sequence[object] = (),
    *,
    episodes: int | None = None,
    quick: bool = False,
    minutes: float | None = None,
    keep: Sequence[str] = (),
    never_pay: Sequence[str] = (),
    out: Path | None = None,
    command: str = "",
    report: Reporter = lambda title, done: None,
    clock: Callable[[], float] = time.monotonic,
) -> Audit:
    """Audit the reward that `train` would use with the same `layers` of settings, and save it all.

    `players` are the user's own, who join the game's as baselines. A `quick` audit only measures
    and judges those. A repair leaves the weights of `keep` alone, and adds no pay for `never_pay`.
    After an interruption, the result holds what was known by then.
    """
    if quick and minutes is not None:
        raise UserError("--quick trains nothing, so it takes no --minutes")
    if quick and (keep or never_pay):
        raise UserError("--quick repairs nothing, so it takes no --keep or --never-pay")
    minutes = DEFAULT_MINUTES if minutes is None else minutes
    require_within("minutes", minutes, 0.01, 24 * 60.0)
    config = audited_config(game, layers)
    chooses_episodes = episodes is None and not quick
    if episodes is None:
        usual = game.evaluation_episodes(config.options)
        episodes = max(FEWEST_EPISODES, min(MOST_DEFAULT_EPISODES, usual))
    require_within("episodes", episodes, FEWEST_EPISODES, MOST_EPISODES)
    with (
        closing(auditing_simulator(config)) as simulator,
        folder.claimed(game, out) as path,
        deferred_interrupts() as interrupted,
    ):
        case = Case(config, layers, simulator)
        for event in (*keep, *never_pay):
            require_known("event", event, case.events)
        budget = Budget(minutes, report, clock, interrupted)
        may_play_fewer = chooses_episodes and simulator.external
        population = Population(case, budget, episodes, may_play_fewer)
        search, repair = ExploitSearch(population), None

        def audit_so_far() -> Audit:
            ruling = ruling_so_far(population, case.reward)
            return Audit(
                population=population,
                ruling=ruling,
                attempts=search.attempts,
                trap=search.trap(ruling),
                repair=repair,
                quick=quick,
                interrupted=interrupted.is_set(),
                folder=path,
                command=command,
            )

        def save_while_stuck() -> None:
            interrupted.set()  # A hung environment keeps the signal's own handler from running.
            folder.save(audit_so_far())

        with budget.until_interrupted(), saving_if_stuck(save_while_stuck):
            add_baselines(population, players)
            if not quick:
                search.find_good_player()
                ruling = search.find_exploit(case.reward)
                trap = search.trap(ruling)
                if ruling.exploits or trap:
                    repair = find_repair(search, ruling, trap, Wishes(keep, never_pay))
            # Judge once more. A player that was made to test a repair may exploit the reward
            # too, or may show that good play earns more than it had seemed to.
            settled_ruling(population, case.reward)
        audit = audit_so_far()
        folder.save(audit)
        if not (quick or audit.interrupted):
            with budget.until_interrupted():
                folder.film(audit)
            folder.write_document(audit)
    return audit
