"""Finding an episode of an evaluation, so that it can be shown again."""

from collections.abc import Sequence
from contextlib import closing, suppress
from numbers import Integral
from typing import NamedTuple

import numpy as np

from rlgames.core.episodes import play_episodes
from rlgames.core.errors import UserError, require_within
from rlgames.core.metrics import Metric, Totals
from rlgames.core.player import Player, Turn
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout, Step
from rlgames.runs.lineup import Lineup, NamedPlayer
from rlgames.runs.settings import LARGEST_SEED, MOST_EPISODES

RANKS = ("worst", "typical", "best")
Pick = int | str


class Episode(NamedTuple):
    """A network rounds otherwise in a batch than alone, and one changed move changes all that
    follows. So an episode that was found keeps its moves."""

    number: int = 0
    seed: int = 0
    actions: np.ndarray | None = None  # without them, the player chooses afresh
    score: float | None = None
    summary: str = ""  # such as "Episode 3 of seed 0: score 12"


def as_pick(pick: object) -> Pick:
    if isinstance(pick, str) and pick in RANKS:
        return pick
    if isinstance(pick, str | Integral) and str(pick).isdecimal() and len(str(pick)) < 20:
        return int(pick)
    raise UserError(f"an episode is a number from 0, or worst, typical or best; not {pick!r}")


def not_repeated(number: int) -> UserError:
    return UserError(
        f"episode {number} took another course when it was played again, "
        "so this game does not follow from its seed alone"
    )


def same_episode(
    lineup: Lineup, pick: Pick | None, seed: int, episodes: int | None
) -> list[Episode]:
    """The first player's episode, and each other's of that number. With no pick, none."""
    require_within("seed", seed, 0, LARGEST_SEED)
    if pick is None:
        if episodes is not None:
            raise UserError("--episodes says how many to search, so it needs --episode")
        return []
    found: list[Episode] = []
    for named in lineup.players:
        found += find_episodes(lineup, named, [found[0].number if found else pick], seed, episodes)
    return found


def find_episodes(
    lineup: Lineup,
    named: NamedPlayer,
    picks: Sequence[Pick],
    seed: int = 0,
    episodes: int | None = None,
) -> list[Episode]:
    """Evaluate the player. A pick is a number, `worst`, `typical` (the median) or `best`."""
    game, picks = lineup.game, [as_pick(pick) for pick in picks]
    episodes = game.evaluation_episodes(lineup.options) if episodes is None else episodes
    require_within("episodes", episodes, 1, MOST_EPISODES)
    require_within("seed", seed, 0, LARGEST_SEED)
    numbers = [pick for pick in picks if isinstance(pick, int)]
    if max(numbers, default=0) >= episodes:
        raise UserError(
            f"there is no episode {max(numbers)}: they are numbered from 0 to {episodes - 1}, "
            "unless you ask for more with --episodes"
        )
    table, metrics = None, game.metrics(named.options)
    with closing(game.simulator(named.options)) as simulator, suppress(_AllFoundError):
        if not simulator.repeats:
            raise UserError("its episodes do not follow from their seeds, so none can be replayed")
        # An external game may not repeat itself, and only the whole table can show that.
        log = _Log(named.player, numbers if numbers == picks and not simulator.external else [])
        table = play_episodes(simulator, log, lineup.reward, episodes, seed, watch=log.watch)

    found = []
    for pick in picks:
        number = pick if isinstance(pick, int) or table is None else _ranked(table, metrics, pick)
        episode = Episode(int(number), seed, log.actions_in(int(number)))
        totals = _replayed(lineup, named, episode)
        score = float(metrics[0].measure(totals)[0]) if len(totals) else None
        if score is None or (table is not None and score != metrics[0].measure(table)[number]):
            raise not_repeated(episode.number)
        rank = f", the {pick} of {episodes:,}" if isinstance(pick, str) else ""
        summary = f"Episode {number} of seed {seed}{rank}: {_result(metrics, totals)}"
        found.append(episode._replace(score=score, summary=summary))
    return found


class _AllFoundError(Exception):
    """The rest of the evaluation is not needed."""


class _Log(Player):
    """Another player, whose moves are noted. Once the `wanted` episodes end, it stops play."""

    def __init__(self, player: Player, wanted: Sequence[int]) -> None:
        self.player, self.history, self.sequential = player, player.history, player.sequential
        self.memory, self.wanted = player.memory, set(wanted)
        self.actions: list[np.ndarray] = []
        self.numbers: list[np.ndarray] = []  # of the episodes in which they were taken

    def act(self, turn: Turn) -> np.ndarray:
        actions = self.player.act(turn)
        # Numbered actions are kept small, since an evaluation may have millions.
        self.actions.append(np.array(actions, np.int32 if np.ndim(actions) == 1 else None))
        return actions

    def watch(self, numbers: np.ndarray, step: Step) -> None:
        same = self.numbers and np.array_equal(numbers, self.numbers[-1])
        self.numbers.append(self.numbers[-1] if same else numbers.astype(np.int32))
        if self.wanted:
            self.wanted -= set(step.episodes.tolist())
            if not self.wanted:
                raise _AllFoundError

    def actions_in(self, episode: int) -> np.ndarray:
        steps = zip(self.numbers, self.actions, strict=True)
        return np.concatenate([actions[numbers == episode] for numbers, actions in steps])


def _ranked(table: Totals, metrics: Sequence[Metric], rank: str) -> int:
    """By the score, then by the metrics that break ties, then the lowest number."""
    keys = np.array(
        [m.sign * m.measure(table) for m in metrics if m is metrics[0] or m.breaks_ties]
    )
    order = np.lexsort(-1.0 * keys[::-1] if rank == "best" else keys[::-1])
    return int(order[len(order) // 2 if rank == "typical" else 0])


def _replayed(lineup: Lineup, named: NamedPlayer, episode: Episode) -> Totals:
    """One row; or none, if the episode does not end with its last move."""
    assert episode.actions is not None
    with closing(lineup.game.simulator(named.options)) as simulator:
        seed, first = episode.seed, episode.number
        rollout = Rollout(simulator, lineup.reward, Stream.EVALUATION, seed, 1, 1, first + 1, first)
        for action in episode.actions:
            if not rollout.playing:
                return np.zeros(0, rollout.totals_type)
            totals = rollout.step(np.array([action])).totals
    return totals


def _result(metrics: Sequence[Metric], totals: Totals) -> str:
    parts = []
    for metric in (m for m in metrics if m is metrics[0] or m.breaks_ties):
        value = float(metric.measure(totals)[0])
        if metric.kind == "rate":
            parts.append(("" if value else "no ") + metric.name.removesuffix("_rate"))
        else:
            parts.append(f"{metric.name} {value:{'.0%' if metric.is_fraction else 'g'}}")
    return ", ".join(parts)
