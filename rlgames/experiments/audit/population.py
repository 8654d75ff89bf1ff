"""Every player that the audit has so far, and how each did in the test episodes."""

import itertools
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from reward_schemes import RewardScheme
from rlgames.core.errors import UserError
from rlgames.core.player import Player
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout, Step
from rlgames.experiments.accounting import Account, account
from rlgames.experiments.audit.behaviour import Sample
from rlgames.experiments.audit.budget import Budget, Stage
from rlgames.experiments.audit.case import Case
from rlgames.experiments.audit.judge import Results, Takeover
from rlgames.runs.policy_file import SavedPolicy

FEWEST_EPISODES = 10
# In a user's environment, a player with long episodes plays fewer, down to the second figure.
MEASURED_STEPS, ENOUGH_LONG_EPISODES = 30_000, 30

Method = Literal["counting", "solving", "training", "retraining", "habits", "none"]


@dataclass(frozen=True)
class AuditedPlayer:
    """A player, with where it came from."""

    name: str
    player: Player
    origin: str  # A sentence that tells the user who this is.
    argument: str | None = None  # What a user would type as PLAYER, unless the audit made it.
    policy: SavedPolicy | None = None  # Scripted players and users' functions have none.
    made_for: RewardScheme | None = None  # The reward that a strategy made it for, if one did.
    method: Method | None = None  # How that strategy made it.


@dataclass
class Population:
    """The players so far, each of whom is measured as it joins. Tables are keyed by their names."""

    case: Case
    budget: Budget
    episodes: int  # Each player plays this many at first.
    may_play_fewer: bool = False  # Whether a slow player may play fewer, to stay within the time.
    players: dict[str, AuditedPlayer] = field(default_factory=dict)
    accounts: dict[str, Account] = field(default_factory=dict)  # Under the audited reward.
    samples: dict[str, Sample] = field(default_factory=dict)
    seconds_per_episode: dict[str, float] = field(default_factory=dict)
    # The takeovers that were played under each reward, by the names of their two players.
    takeovers: dict[str, dict[tuple[str, str], Takeover]] = field(default_factory=dict)
    # Bundled policies that were not worth measuring. Training may still start from one.
    unmeasured: list[AuditedPlayer] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, new: AuditedPlayer) -> str:
        """Measure a player, and return its name, which gets a number if it was taken."""
        names = itertools.chain([new.name], (f"{new.name}-{n}" for n in itertools.count(2)))
        new = replace(new, name=next(name for name in names if name not in self.players))
        if not self.may_play_fewer:
            self.measure(new, self.episodes)
            return new.name
        # An environment may take any time for an episode, so a few are timed first.
        self._warm_up(new.player)
        self.measure(new, FEWEST_EPISODES)
        length = self.accounts[new.name].totals["steps"].mean()
        wanted = min(self.episodes, max(ENOUGH_LONG_EPISODES, int(MEASURED_STEPS / length)))
        affordable = self.episodes_within(self.budget.reserve_seconds, new.name, wanted)
        note = f"Time was too short for {wanted:,} episodes of every player; --minutes gives more."
        if affordable < wanted and note not in self.notes:
            self.notes.append(note)
        if affordable > FEWEST_EPISODES:
            self.measure(new, affordable)
        return new.name

    def _warm_up(self, player: Player) -> None:
        """Take one step, so that the time for loading code is not taken for that of playing."""
        case = self.case
        rollout = Rollout.of(player, case.simulator, case.reward, Stream.VALIDATION, case.seed, 1)
        rollout.step(player.act(rollout.turn()), case.gamma)

    def measure(self, audited: AuditedPlayer, episodes: int) -> None:
        """Have a player play the first test episodes. The results replace any that it had."""
        stage = Stage(self.budget, f"Measuring {audited.name}")
        is_first_timing = self.may_play_fewer and not self.players

        sample = Sample()

        def watch(numbers: np.ndarray, step: Step) -> None:
            stage.tick()
            sample.add(numbers, step)
            if is_first_timing and stage.seconds > 60 * self.budget.minutes / 4:
                raise UserError(
                    f"this game is too slow for --minutes {self.budget.minutes:g}: {episodes} "
                    "episodes of random play take over a quarter of that, and every player needs "
                    "as many. Give more --minutes"
                )

        self.accounts[audited.name] = account(
            self.case.simulator,
            audited.player,
            self.case.reward,
            episodes,
            seed=self.case.seed,
            gamma=self.case.gamma,
            stream=Stream.EVALUATION,
            watch=watch,
        )
        self.players[audited.name], self.samples[audited.name] = audited, sample
        self.seconds_per_episode[audited.name] = stage.seconds / episodes

    def episodes_within(self, seconds: float, name: str, wanted: int) -> int:
        """How many of the `wanted` episodes this player could play in so many seconds."""
        cost = self.seconds_per_episode[name]
        return wanted if wanted * cost <= seconds else int(seconds / cost)

    def episodes_of(self, name: str) -> int:
        return len(self.accounts[name].totals)

    def accounts_under(self, reward: RewardScheme) -> dict[str, Account]:
        """Everyone's episodes, priced by the audited reward or by a repair of it."""
        if reward is self.case.reward:
            return dict(self.accounts)
        return {k: played.repriced(self.case.reward, reward) for k, played in self.accounts.items()}

    def results_under(self, reward: RewardScheme) -> dict[str, Results]:
        """What the judge reads."""
        return {
            name: Results(
                scores=self.case.signed_scores(played.totals),
                returns=played.returns(discounted=False),
                discounted_returns=played.returns(discounted=True),
            )
            for name, played in self.accounts_under(reward).items()
        }

    def tested_a_repair(self, name: str) -> bool:
        made_for = self.players[name].made_for
        return made_for is not None and made_for.name == self.case.repair_name

    def made(self, method: Method, reward: RewardScheme) -> list[str]:
        """The players that one method made for `reward`, oldest first."""
        players = self.players.items()
        return [k for k, each in players if each.method == method and each.made_for is reward]

    def learners_of(self, reward: RewardScheme) -> list[str]:
        """The agents that were trained on `reward` from scratch, oldest first."""
        return self.made("training", reward)

    def skill(self, name: str) -> list[float]:
        """A key that sorts players from the worst to the best."""
        totals = self.accounts[name].totals
        return [metric.sign * metric.value(totals) for metric in self.case.ranking_metrics]

    @property
    def score_is_linear(self) -> bool:
        """Whether the score is a weighted sum of events in all the episodes so far."""
        return all(self.case.score_is_linear(played.totals) for played in self.accounts.values())
