"""The baselines are the players who exist before any search: the game's own, and the user's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rlgames.core.episodes import play_episodes
from rlgames.core.randomness import Stream
from rlgames.core.statistics import differ
from rlgames.experiments.audit.budget import Stage
from rlgames.experiments.audit.case import Case
from rlgames.experiments.audit.population import AuditedPlayer, Population
from rlgames.games.protocols import HasPlayers, HasProbes, HasRivals
from rlgames.runs.config import dump
from rlgames.runs.lineup import BuiltIn, built_in_players, line_up
from rlgames.runs.policy_file import PRETRAINED, SavedPolicy

SCREENING_EPISODES = 32


def add_baselines(population: Population, own_players: Sequence[object]) -> None:
    """Add `random` first, then the game's other players, and then the user's."""
    config, game = population.case.config, population.case.config.game
    origins = {"random": "Takes any legal action.", PRETRAINED: "The bundled agent."}
    if isinstance(game, HasPlayers):
        origins |= game.players
    if isinstance(game, HasProbes):
        origins |= game.probes
    built_in = built_in_players(game, probes=True)
    choices = [*built_in, *(c for c in own_players if not (isinstance(c, str) and c in built_in))]
    code = {"agent": config.code} if config.code else {}
    lineup = line_up(game, choices, {**dump(config.options), **code})
    population.notes += lineup.notes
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
            for bundled in (*_other_bundled_policies(population.case), player):
                _add_if_best(population, bundled)
        else:
            population.add(player)


def _other_bundled_policies(case: Case) -> Iterator[AuditedPlayer]:
    """The game's good players whose style differs from that of `pretrained`.

    If the only good player happened to earn little, an ordinary learner would seem an exploit.
    """
    game, options = case.config.game, dump(case.config.options)
    if isinstance(game, HasRivals):
        for path, origin in game.rivals.items():
            saved = SavedPolicy.read(path, game)
            player = saved.player(options)
            yield AuditedPlayer(path.stem, player, origin, argument=str(path), policy=saved)


def _add_if_best(population: Population, bundled: AuditedPlayer) -> None:
    """A network is slow to measure, so it is added only if it is the best in a few episodes."""
    case, best = population.case, max(population.players, key=population.skill)
    if population.skill(best)[0] >= max(case.score.sign * limit for limit in case.score.limits):
        return  # Nobody can beat a perfect score.
    bundled = replace(bundled, player=bundled.player.standalone())
    stage = Stage(population.budget, f"Measuring {bundled.name}")
    totals = play_episodes(
        case.simulator,
        bundled.player,
        case.reward,
        SCREENING_EPISODES,
        seed=case.seed,
        stream=Stream.VALIDATION,
        watch=lambda *_: stage.tick(),
    )
    own, to_beat = case.signed_scores(totals), case.signed_scores(population.accounts[best].totals)
    if own.mean() > to_beat.mean() and differ(own, to_beat):
        population.add(bundled)
    else:
        population.unmeasured.append(bundled)
