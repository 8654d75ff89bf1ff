"""The hunt runs strategies in turn, adds the players that they propose, and asks the judge."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from reward_schemes import RewardScheme
from rlgames.core.errors import UserError
from rlgames.experiments.audit.evidence import ruling_so_far, settled_ruling
from rlgames.experiments.audit.judge import SIGNIFICANCE, Lead, Ruling
from rlgames.experiments.audit.pool import AuditedPlayer, Pool
from rlgames.experiments.audit.strategies import Attempt, Proposal, Strategy, exact, training
from rlgames.experiments.audit.strategies.habits import add_bad_habit
from rlgames.games.protocols import HasPlayers, HasPretrained

# These run unless the game was solved exactly. The hunt stops at the first exploit, so training
# comes first: it may find good play that earns more than a fixed player who seems an exploit.
STRATEGIES: Sequence[Strategy] = (
    training.train_from_scratch,
    add_bad_habit,
    training.continue_near_miss,
    training.retrain_strongest,
)
# Any exploit is enough to reject a repair, so there the cheapest strategy comes first.
REPAIR_STRATEGIES: Sequence[Strategy] = (
    add_bad_habit,
    training.train_from_scratch,
    training.continue_near_miss,
    training.retrain_strongest,
)


@dataclass
class Hunt:
    """It fills the pool, and records what was tried."""

    pool: Pool
    attempts: list[Attempt] = field(default_factory=list)
    # A table of the game's transitions, which `count_game` records by playing. It is None if the
    # game is too large, or once another player clearly outearns the table's solution.
    model: exact.Model | None = None

    def find_good_player(self) -> None:
        """See to it that the pool has a player who scores well, to compare the others with."""
        pool, score = self.pool, self.pool.case.score_as_reward
        self._require_linear_score()
        if counted := exact.count_game(pool):
            self.model, attempt = counted
            self.attempts.append(attempt)
            self._add(exact.solve(pool, score, self.model), score)
        brings_players = isinstance(pool.case.config.game, HasPlayers | HasPretrained)
        if not (ruling_so_far(pool, pool.case.reward).reference and (brings_players or self.model)):
            self._add(training.train_on_score(pool, score), score)
        self._require_linear_score()

    def find_exploit(self, reward: RewardScheme) -> Ruling:
        """Optimise the audited reward or a repair, until there is an exploit or all was tried."""
        pool = self.pool
        if self.model:
            self._add(exact.solve(pool, reward, self.model), reward)
            if self._solution_earns_most(reward):
                return settled_ruling(pool, reward)
            self.model = None
        strategies = STRATEGIES if reward is pool.case.reward else REPAIR_STRATEGIES
        for strategy in strategies:
            if proposal := strategy(pool, reward):
                self._add(proposal, reward)
            ruling = settled_ruling(pool, reward)
            if ruling.exploits or ruling.reference is None or strategy is strategies[-1]:
                break
            if pool.budget.seconds_left < pool.budget.reserve_seconds / 5:
                message = "No time was left for the rest of the hunt."
                self.attempts.append(Attempt("none", reward.name, message, cut_short=True))
                break
        return ruling

    def _add(self, proposal: Proposal, reward: RewardScheme) -> None:
        self.attempts.append(proposal.attempt)
        if proposal.policy:
            player = AuditedPlayer(
                name=proposal.name,
                player=proposal.policy.player(),  # So it plays as it will when read from its file.
                origin=proposal.origin,
                policy=proposal.policy,
                made_for=reward,
                method=proposal.attempt.method,
            )
            self.attempts[-1] = replace(proposal.attempt, player=self.pool.add(player))

    def _solution_earns_most(self, reward: RewardScheme) -> bool:
        """If observations hide part of the state, the model is wrong and others may earn more."""
        returns = {k: each.returns() for k, each in self.pool.accounts_under(reward).items()}
        solved = returns[self.pool.made_from_scratch(reward)[-1]]
        surest_lead = max(Lead.of(each, solved).quantile(SIGNIFICANCE) for each in returns.values())
        return bool(surest_lead <= 0.1 * solved.std())

    def _require_linear_score(self) -> None:
        """The strategies pay the score step by step, which is only possible if it is a sum."""
        if not self.pool.score_is_linear:
            raise UserError(
                f"the score '{self.pool.case.score.name}' is not a weighted sum of events, so the "
                "audit cannot train on it. Have the game report it as an event, or compare "
                "players of your own with --quick"
            )
