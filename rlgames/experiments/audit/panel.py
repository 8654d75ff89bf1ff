"""The panel: the players who exist before any hunt, which are the game's own and the user's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from rlgames.core.episodes import play_episodes
from rlgames.core.randomness import Stream
from rlgames.core.statistics import differ
from rlgames.experiments.audit.budget import Stage
from rlgames.experiments.audit.case import Case
from rlgames.experiments.audit.pool import AuditedPlayer, Pool
from rlgames.games.protocols import HasPlayers, HasProbes, HasRivals
from rlgames.runs.config import dump
from rlgames.runs.lineup import BuiltIn, built_in_players, line_up
from rlgames.runs.policy_file import PRETRAINED, SavedPolicy

SCREENING_EPISODES = 32


def add_panel(pool: Pool, own_players: Sequence[Any]) -> None:
    """Add `random` first, then the game's other players, and then the user's."""
    config, game = pool.case.config, pool.case.config.game
    origins = {"random": "Takes any legal action.", PRETRAINED: "The bundled agent."}
    if isinstance(game, HasPlayers):
        origins |= game.players
    if isinstance(game, HasProbes):
        origins |= game.probes
    built_in = built_in_players(game, probes=True)
    choices = [*built_in, *(c for c in own_players if not (isinstance(c, str) and c in built_in))]
    code = {"agent": config.code} if config.code else {}
    lineup = line_up(game, choices, {**dump(config.options), **code})
    pool.notes += lineup.notes
    for choice, named in zip(choices, lineup.players, strict=True):
        file = str(named.saved.path) if named.saved else None
        player = AuditedPlayer(
            name=named.name,
            player=named.player,
            origin=origins[choice] if isinstance(choice, BuiltIn) else "Your own player.",
            argument=choice if isinstance(choice, str) else file,
            policy=named.saved,
        )
        if isinstance(choice, BuiltIn) and choice == PRETRAINED:
            for bundled in (*_other_bundled_policies(pool.case), player):
                _add_if_best(pool, bundled)
        else:
            pool.add(player)


def _other_bundled_policies(case: Case) -> Iterator[AuditedPlayer]:
    """Good players of another style than `pretrained`.

    If the only good player happened to earn little, an ordinary learner would seem an exploit.
    """
    game, options = case.config.game, dump(case.config.options)
    if isinstance(game, HasRivals):
        for path, origin in game.rivals.items():
            saved = SavedPolicy.read(path, game)
            player = saved.player(options)
            yield AuditedPlayer(path.stem, player, origin, argument=str(path), policy=saved)


def _add_if_best(pool: Pool, bundled: AuditedPlayer) -> None:
    """A network is slow to measure, so it is added only if it is the best in a few episodes."""
    case, best = pool.case, max(pool.players, key=pool.skill)
    if pool.skill(best)[0] >= max(case.score.sign * limit for limit in case.score.limits):
        return  # Nobody can beat a perfect score.
    bundled = replace(bundled, player=bundled.player.standalone())
    stage = Stage(pool.budget, f"Measuring {bundled.name}")
    totals = play_episodes(
        case.simulator,
        bundled.player,
        case.reward,
        SCREENING_EPISODES,
        seed=case.seed,
        stream=Stream.VALIDATION,
        watch=lambda *_: stage.tick(),
    )
    own, to_beat = case.signed_scores(totals), case.signed_scores(pool.accounts[best].totals)
    if own.mean() > to_beat.mean() and differ(own, to_beat):
        pool.add(bundled)
    else:
        pool.unmeasured.append(bundled)
