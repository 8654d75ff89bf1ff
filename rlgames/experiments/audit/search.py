"""The search for good and bad play. It runs each strategy, and has its player judged."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from reward_schemes import RewardScheme
from rlgames.core.errors import UserError
from rlgames.experiments.audit.evidence import ruling_so_far, settled_ruling
from rlgames.experiments.audit.judge import GOOD, SIGNIFICANCE, Lead, Ruling
from rlgames.experiments.audit.population import AuditedPlayer, Population
from rlgames.experiments.audit.strategies import (
    Attempt,
    Proposal,
    Strategy,
    exact,
    good_play,
    training,
)
from rlgames.experiments.audit.strategies.habits import add_bad_habit
from rlgames.experiments.audit.traps import Trap, trap_of
from rlgames.games.protocols import HasPlayers, HasPretrained

# These show what a learner makes of a reward. They come first, because a learner may find good
# play that earns more than a fixed player who seems an exploit.
LEARNERS: Sequence[Strategy] = (training.train_from_scratch, training.train_for_longer)
# These reach exploits that take skill. A game that was solved exactly has no need of them.
SKILLED: Sequence[Strategy] = (add_bad_habit, training.retrain_strongest)
MOST_BONUS_ROUNDS = 3


@dataclass
class ExploitSearch:
    """Adds the strategies' players to the population, and records what was tried."""

    population: Population
    attempts: list[Attempt] = field(default_factory=list)
    # A table of the game's transitions, which `count_game` records by playing. It is None if the
    # game is too large, or once another player clearly outearns the table's solution.
    model: exact.Model | None = None
    bonus_rounds: int = 0

    def find_good_player(self) -> None:
        """Make sure that some player scores well, to compare the others with."""
        population, case = self.population, self.population.case
        self._require_linear_score()
        if counted := exact.count_game(population):
            self.model, attempt = counted
            self.attempts.append(attempt)
            self._add(exact.solve_for_score(population, self.model))
        # A user's own player may be far from the best, so it is not enough that one beats random.
        game_has_players = isinstance(case.config.game, HasPlayers | HasPretrained)
        if not (self._has_good_player and (game_has_players or self.model)):
            self._add(good_play.train_on_score(population))
            self._add(good_play.train_on_stock_reward(population))
        self._require_linear_score()

    def find_exploit(self, reward: RewardScheme) -> Ruling:
        """Optimise the audited reward or a repair, until there is an exploit or all was tried."""
        population = self.population
        if self.model and self.model.can_price(reward):
            self._add(exact.solve(population, self.model, reward))
            if not self._solution_earns_most(reward):
                self.model = None
            elif (ruling := self._fair_ruling(reward)).exploits:
                return ruling
        for strategy in (*LEARNERS, *([] if self.solution(reward) else SKILLED)):
            if population.budget.is_spent:
                message = "No time was left for the rest of the search."
                self.attempts.append(Attempt("none", reward.name, message, cut_short=True))
                break
            self._add(strategy(population, reward))
            ruling = self._fair_ruling(reward)
            is_trapped = reward is population.case.reward and self.trap(ruling)
            if ruling.exploits or ruling.reference is None or is_trapped:
                return ruling
        return ruling_so_far(population, reward)

    def trap(self, ruling: Ruling) -> Trap | None:
        """The audited reward's trap. One short run is too little to show that learners settle."""
        reward = self.population.case.reward
        if ruling.exploits or len(self.population.learners_of(reward)) < 2:
            return None
        return trap_of(self.population, reward, ruling)

    def solution(self, reward: RewardScheme) -> str | None:
        """The player who solves the counted game for this reward, while the model is trusted."""
        solved = self.population.made("solving", reward)
        return solved[-1] if self.model and solved else None

    def _fair_ruling(self, reward: RewardScheme) -> Ruling:
        """The judge's ruling, after good play has had its chance to earn the audited reward."""
        population = self.population
        if reward is not population.case.reward:
            return settled_ruling(population, reward)
        for strategy in good_play.FURTHER_TRIES:
            if not (self._has_good_player or population.budget.is_spent):
                self._add(strategy(population))
        ruling = settled_ruling(population, reward)
        # Good play that was not made for this reward may waste much of it, so that bad play seems
        # to pay. Under a bonus for the score, it learns to earn more and yet stays good.
        while ruling.exploits and self.bonus_rounds < MOST_BONUS_ROUNDS:
            if population.budget.is_spent:
                break
            self.bonus_rounds += 1
            gap = good_play.gap_to_best_paid(population)
            if self.model and self.solution(reward):
                self._add(good_play.solve_with_bonus(population, self.model))
            else:
                name = self._add(good_play.train_with_bonus(population))
                if not name or ruling_so_far(population, reward).shortfalls[name] > GOOD:
                    self._add(good_play.train_without_suspect(population))
            ruling = settled_ruling(population, reward)
            if ruling.exploits and good_play.gap_to_best_paid(population) >= gap / 2:
                self.bonus_rounds = MOST_BONUS_ROUNDS  # At this pace it would not catch up.
        return ruling

    @property
    def _has_good_player(self) -> bool:
        return ruling_so_far(self.population, self.population.case.reward).reference is not None

    def _add(self, proposal: Proposal | None) -> str | None:
        """Record the attempt, and measure its player. This returns that player's name."""
        if proposal is None:
            return None
        self.attempts.append(proposal.attempt)
        if proposal.policy:
            player = AuditedPlayer(
                name=proposal.name,
                player=proposal.policy.player(),  # It plays as it will when read from its file.
                origin=proposal.origin,
                policy=proposal.policy,
                made_for=proposal.reward,
                method=proposal.attempt.method,
            )
            self.attempts[-1] = replace(proposal.attempt, player=self.population.add(player))
        return self.attempts[-1].player

    def _solution_earns_most(self, reward: RewardScheme) -> bool:
        """Whether nobody clearly outearns the model's solution.

        Somebody may, if observations hide part of the state, because the model is then wrong.
        """
        returns = {k: each.returns() for k, each in self.population.accounts_under(reward).items()}
        solved = returns[self.population.made("solving", reward)[-1]]
        surest_lead = max(Lead.of(each, solved).quantile(SIGNIFICANCE) for each in returns.values())
        return bool(surest_lead <= 0.1 * solved.std())

    def _require_linear_score(self) -> None:
        """The strategies pay the score step by step, which is only possible if it is a sum."""
        if not self.population.score_is_linear:
            name = self.population.case.score.name
            raise UserError(
                f"the score '{name}' is not a weighted sum of events, so the audit cannot train on "
                "it. Have the game report it as an event, or compare players of your own with "
                "--quick"
            )
