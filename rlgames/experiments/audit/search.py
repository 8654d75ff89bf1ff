"""The search for an exploit: it runs each strategy, measures its player, and asks the judge."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from reward_schemes import RewardScheme
from rlgames.core.errors import UserError
from rlgames.experiments.audit.evidence import ruling_so_far, settled_ruling
from rlgames.experiments.audit.judge import SIGNIFICANCE, Lead, Ruling
from rlgames.experiments.audit.population import AuditedPlayer, Population
from rlgames.experiments.audit.strategies import Attempt, Proposal, Strategy, exact, training
from rlgames.experiments.audit.strategies.habits import add_bad_habit
from rlgames.games.protocols import HasPlayers, HasPretrained

# These run unless the game was solved exactly. The search stops at the first exploit, so training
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
class ExploitSearch:
    """Adds the strategies' players to the population, and records what was tried."""

    population: Population
    attempts: list[Attempt] = field(default_factory=list)
    # A table of the game's transitions, which `count_game` records by playing. It is None if the
    # game is too large, or once another player clearly outearns the table's solution.
    model: exact.Model | None = None

    def find_good_player(self) -> None:
        """Make sure that some player scores well, to compare the others with."""
        population, score = self.population, self.population.case.score_as_reward
        self._require_linear_score()
        if counted := exact.count_game(population):
            self.model, attempt = counted
            self.attempts.append(attempt)
            self._add(exact.solve(population, score, self.model), score)
        # A user's own player may be far from the best, so it is not enough that one beats random.
        game_has_players = isinstance(population.case.config.game, HasPlayers | HasPretrained)
        someone_plays_well = ruling_so_far(population, population.case.reward).reference is not None
        if not (someone_plays_well and (game_has_players or self.model)):
            self._add(training.train_on_score(population, score), score)
        self._require_linear_score()

    def find_exploit(self, reward: RewardScheme) -> Ruling:
        """Optimise the audited reward or a repair, until there is an exploit or all was tried."""
        population = self.population
        if self.model:
            self._add(exact.solve(population, reward, self.model), reward)
            if self._solution_earns_most(reward):
                return settled_ruling(population, reward)
            self.model = None
        strategies = STRATEGIES if reward is population.case.reward else REPAIR_STRATEGIES
        for strategy in strategies:
            if proposal := strategy(population, reward):
                self._add(proposal, reward)
            ruling = settled_ruling(population, reward)
            if ruling.exploits or ruling.reference is None or strategy is strategies[-1]:
                break
            if population.budget.seconds_left < population.budget.reserve_seconds / 5:
                message = "No time was left for the rest of the search."
                self.attempts.append(Attempt("none", reward.name, message, cut_short=True))
                break
        return ruling

    def _add(self, proposal: Proposal, reward: RewardScheme) -> None:
        self.attempts.append(proposal.attempt)
        if proposal.policy:
            player = AuditedPlayer(
                name=proposal.name,
                player=proposal.policy.player(),  # It plays as it will when read from its file.
                origin=proposal.origin,
                policy=proposal.policy,
                made_for=reward,
                method=proposal.attempt.method,
            )
            self.attempts[-1] = replace(proposal.attempt, player=self.population.add(player))

    def _solution_earns_most(self, reward: RewardScheme) -> bool:
        """Whether nobody clearly outearns the model's solution.

        Somebody may, if observations hide part of the state, because the model is then wrong.
        """
        returns = {k: each.returns() for k, each in self.population.accounts_under(reward).items()}
        solved = returns[self.population.made_from_scratch(reward)[-1]]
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
