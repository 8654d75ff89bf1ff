"""Every player that the audit has so far, and how each did in the test episodes."""

import itertools
from dataclasses import dataclass, field, replace
from typing import Literal

from reward_schemes import RewardScheme
from rlgames.core.errors import UserError
from rlgames.core.player import Player
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.experiments.accounting import Account, account
from rlgames.experiments.audit.budget import Budget, Stage
from rlgames.experiments.audit.case import Case
from rlgames.experiments.audit.judge import Results, Takeover
from rlgames.runs.policy_file import SavedPolicy

FEWEST_EPISODES = 10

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
        affordable = self.episodes_within(self.budget.reserve_seconds, new.name, self.episodes)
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

        def each_step() -> None:
            stage.tick()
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
            each_step=each_step,
        )
        self.players[audited.name] = audited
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
                made_for_other_reward=self.made_for_other_reward(name, reward),
            )
            for name, played in self.accounts_under(reward).items()
        }

    def made_for_other_reward(self, name: str, reward: RewardScheme) -> bool:
        """Whether a strategy made this player for something other than `reward` or the score."""
        return self.players[name].made_for not in (None, reward, self.case.score_as_reward)

    def made_from_scratch(self, reward: RewardScheme) -> list[str]:
        """The players that were trained or solved for `reward` from nothing, oldest first."""
        return [
            name
            for name, each in self.players.items()
            if each.method in ("training", "solving") and each.made_for == reward
        ]

    def trained_from_scratch(self, reward: RewardScheme) -> AuditedPlayer | None:
        """The newest player that was made for `reward` from nothing, if it is a trained one."""
        made = [self.players[name] for name in self.made_from_scratch(reward)]
        return made[-1] if made and made[-1].method == "training" else None

    def skill(self, name: str) -> list[float]:
        """A key that sorts players from the worst to the best."""
        totals = self.accounts[name].totals
        return [metric.sign * metric.value(totals) for metric in self.case.ranking_metrics]

    @property
    def score_is_linear(self) -> bool:
        """Whether the score is a weighted sum of events in all the episodes so far."""
        return all(self.case.score_is_linear(played.totals) for played in self.accounts.values())
