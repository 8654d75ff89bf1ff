"""Optimise a reward in each way that the game allows, and enter the players that come of it."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from reward_schemes import RewardScheme
from rlgames.core.errors import CleanStopError, DivergedError, UserError
from rlgames.experiments.audit import counted, deviations
from rlgames.experiments.audit.budget import Stage
from rlgames.experiments.audit.case import final_discount, with_discount
from rlgames.experiments.audit.contest import Contest, Contestant
from rlgames.experiments.audit.judge import CLEARLY_WORSE, LEVEL, Gap, Ruling, rule, shortfalls
from rlgames.experiments.audit.training import train
from rlgames.games.protocols import HasPlayers, HasPretrained
from rlgames.runs.config import Config, dump
from rlgames.runs.derived import DerivedPolicy, Deviant, built_in
from rlgames.runs.layers import amend
from rlgames.runs.lineup import built_in_players
from rlgames.runs.policy_file import PRETRAINED, SavedPolicy
from rlgames.runs.settings import LARGEST_SEED

# The most that each stage may take of the time that is left.
COUNTING, REFERENCE, SCRATCH, RETRAINING, DEVIATING = 0.5, 0.4, 0.5, 0.3, 0.25
NEAR_MISS = 0.25  # of the reference's lead in return over random play
MOST_RETRAINING = 40_000  # steps of a learner other than the preset's, which may be far slower
SMALL_OBSERVATION = 100  # entries; a network on more gets half the steps


@dataclass(frozen=True)
class Attempt:
    method: str  # counting, solving, training, retraining, deviating or none
    reward: str
    steps: int
    seconds: float
    cut_short: bool  # by the time limit
    message: str
    player: str | None = None


@dataclass
class Hunt:
    contest: Contest
    attempts: list[Attempt] = field(default_factory=list)
    model: counted.Model | None = None
    steps: int = 0  # of a run from scratch

    def __post_init__(self) -> None:
        self.case, self.budget = self.contest.case, self.contest.budget

    def prepare(self) -> None:
        """Count the game if it is small, and see to it that someone plays it well."""
        case, config, score = self.case, self.case.hunter, self.case.score_as_reward
        large = np.prod(case.simulator.observation_space.shape) > SMALL_OBSERVATION
        self.steps = self.budget.work((config.run.steps or 0) / (2 if large else 1))
        stage = Stage(self.budget, "Counting the game's moves", COUNTING)
        case.simulator.training = True
        steps = self.budget.work(counted.STEPS)
        self.model = counted.count(case.simulator, case.seed, steps, stage)
        case.simulator.training = False
        if model := self.model:
            words = f"Counted {len(model.moves):,} steps, in {len(model.observations):,} states."
            self._log("counting", score, len(model.moves), stage, model.finished, words)
            self._solve("reference", score, 1 - 1 / max(100, model.longest_episode))
        has_players = isinstance(config.game, HasPlayers | HasPretrained)
        if not (shortfalls(self.contest) and (has_players or self.model)):
            self._train_reference()

    def pursue(self, reward: RewardScheme) -> Ruling:
        """It always learns from scratch, since good play may earn more than a seeming exploit."""
        if self.model and self._model_holds(reward):
            return rule(self.contest, reward)
        is_repair = reward is not self.case.config.reward
        if is_repair:  # any doubt rejects one, so the cheapest search goes first
            self._deviate(reward)
            if (ruling := rule(self.contest, reward)).exploits:
                return ruling
        config = amend(self.case.hunter, {"reward": reward, "steps": self.steps})
        config = with_discount(config, self.case.gamma)
        trained = self._train("trained", config, self.case.gamma, SCRATCH)
        ways = self._deviate, partial(self._train_on, trained), self._retrain
        for way in ways[is_repair:]:
            ruling = rule(self.contest, reward)
            if ruling.exploits or not ruling.reference:
                return ruling
            if not self.budget.has_left(0.02):
                words = "No time was left for the rest of the hunt."
                self.attempts.append(Attempt("none", reward.name, 0, 0, True, words))
                return ruling
            way(reward)
        return rule(self.contest, reward)

    def _train_on(self, learner: Contestant | None, reward: RewardScheme) -> None:
        """If it is clearly worse, and yet earns all but what the reference does."""
        ruling = rule(self.contest, reward)
        if not (learner and learner.policy and ruling.reference):
            return
        earned = {each: a.returns().mean() for each, a in self.contest.under(reward).items()}
        lead = earned[ruling.reference] - next(iter(earned.values()))  # over random play
        is_near = earned[ruling.reference] - earned[learner] < NEAR_MISS * abs(lead)
        if is_near and ruling.shortfalls[learner] >= CLEARLY_WORSE:
            more = {"steps": 2 * self.steps, "seed": (self.case.seed + 1) % LARGEST_SEED}
            config = amend(learner.policy.config, more)
            self._train("trained-on", config, self.case.gamma, SCRATCH, learner)

    def learners_of(self, reward: RewardScheme) -> list[Contestant]:
        """The players who were made for it from nothing."""
        names = [each.player for each in self.attempts if each.method in ("training", "solving")]
        return [e for e in self.contest.accounts if e.name in names and e.hunted == reward]

    def _model_holds(self, reward: RewardScheme) -> bool:
        """Where an observation hides part of the state, the solution may be no best policy."""
        solved = self._solve("solved", reward, self.case.gamma)
        earned = {each: played.returns() for each, played in self.contest.under(reward).items()}
        lead = max(Gap.between(each, earned[solved]).bound(LEVEL) for each in earned.values())
        if lead > 0.1 * earned[solved].std():
            self.model = None
        return self.model is not None

    def _solve(self, name: str, reward: RewardScheme, gamma: float) -> Contestant:
        model = self.model
        assert model
        stage, score = Stage(self.budget, "Solving the counted game"), self.case.score_as_reward
        actions = model.solve(reward, gamma, None if reward is score else score)
        config = replace(self.case.hunter, reward=reward)
        policy = DerivedPolicy.table(config, model.observations, actions, len(model.moves))
        origin = f"The best policy for {self._named(reward)} in the counted game."
        self._log("solving", reward, 0, stage, True, f"Solved it for {self._named(reward)}.")
        return self._enter(name, policy, origin, reward)

    def _train_reference(self) -> None:
        """As long as the user's own run, and no more short-sighted than the game's recipe."""
        case = self.case
        if case.config.agent == case.hunter.agent:
            self.steps = max(self.steps, self.budget.work(case.config.run.steps or 0))
        config = amend(case.hunter, {"reward": case.score_as_reward, "steps": self.steps})
        gamma = max(case.gamma, final_discount(config, case.simulator), 0.99)
        self._train("reference", with_discount(config, gamma), 1.0, REFERENCE)

    def _retrain(self, reward: RewardScheme) -> None:
        """From the strongest player that a learner can take up, with that learner."""
        contest, case = self.contest, self.case
        strongest = sorted(contest.accounts, key=contest.skill, reverse=True)
        for start in (*contest.reserves, *strongest):
            if type(start.policy) is SavedPolicy and start.hunted in (None, case.score_as_reward):
                break
        else:
            return
        assert start.policy
        saved = start.policy.config
        if saved.agent == "imitation":  # which no reward would change
            return
        steps, table = max(1, self.steps // 3), saved.as_table()
        if saved.agent != case.hunter.agent:
            steps = min(steps, self.budget.work(MOST_RETRAINING))
        paced = [key for key in saved.learner.marked("explores") if isinstance(table[key], dict)]
        changes = {"reward": reward, "steps": steps, **{key: table[key]["end"] for key in paced}}
        for key in ("seed", "threads", "device", "validation_episodes"):
            changes[key] = getattr(case.hunter.run, key)
        try:
            config = with_discount(amend(saved, dump(case.config.options), changes), case.gamma)
            start.policy.require_fit(config)
        except UserError:  # its learner cannot take these settings
            return
        self._train("retrained", config, case.gamma, RETRAINING, start)

    def _train(
        self, name: str, config: Config, gamma: float, share: float, start: Contestant | None = None
    ) -> Contestant | None:
        method, source = ("retraining", start.name) if start else ("training", "scratch")
        what = f"{config.agent} on {self._named(config.reward)}, from {source}"
        stage = Stage(self.budget, f"Training {what}", share)
        weights = start.policy.weights if start and start.policy else None
        try:
            policy, steps = train(config, self.case.simulator, gamma, stage, weights)
        except (CleanStopError, DivergedError) as error:
            words = f"Training {what} stopped early: {str(error).partition('. ')[0]}."
            self._log(method, config.reward, 0, stage, True, words)
            return None
        words = f"Trained {what}, for {steps:,} steps."
        self._log(method, config.reward, steps, stage, steps >= (config.run.steps or 0), words)
        return self._enter(name, policy, words, config.reward)

    def _deviate(self, reward: RewardScheme) -> None:
        """From the strongest player that a file can hold, which a user's function is not."""
        case, contest, game = self.case, self.contest, self.case.config.game
        able = [each for each in contest.accounts if each.is_built_in or each.policy]
        base = max((e for e in able if not isinstance(e.player, Deviant)), key=contest.skill)
        names = [name for name in built_in_players(game, probes=True) if name != PRETRAINED]
        others = [built_in(game, name, case.config.options) for name in names]
        stage = Stage(self.budget, f"Trying bad habits in {base.name}", DEVIATING)
        search = deviations.Search(case, reward, base.player.standalone(), others, stage)
        work = self.budget.work
        habit = search.best_habit(work(deviations.STEPS), work(deviations.MOST_HABITS))
        words = f"Tried {search.tried:,} bad habits in {base.name}, for {search.steps:,} steps."
        self._log("deviating", reward, search.steps, stage, search.finished, words)
        if habit is None:
            return
        recipe = {"habit": habit.item(), "others": names}
        if saved := base.policy:
            config = amend(saved.config, dump(case.config.options))
            policy = DerivedPolicy.of(config, saved.weights, saved.steps, **recipe)
        else:
            policy = DerivedPolicy.of(case.hunter, {}, 0, base=base.name, **recipe)
        shape = case.simulator.observation_space.shape
        self._enter("deviant", policy, deviations.describe(habit, base.name, names, shape), reward)

    def _enter(
        self, name: str, policy: SavedPolicy, origin: str, reward: RewardScheme
    ) -> Contestant:
        """It plays as it will when it is read from its file."""
        entered = Contestant(name, policy.player(), origin, None, policy, reward)
        self.contest.enter(entered)
        self.attempts[-1] = replace(self.attempts[-1], player=entered.name)
        return entered

    def _named(self, reward: RewardScheme) -> str:
        if reward == self.case.config.reward:
            return "the reward"
        return "the score" if reward == self.case.score_as_reward else "a repair"

    def _log(
        self, method: str, reward: RewardScheme, steps: int, stage: Stage, whole: bool, words: str
    ) -> None:
        words += "" if whole else " Time cut that short."
        seconds = round(stage.seconds, 1)
        self.attempts.append(Attempt(method, reward.name, steps, seconds, not whole, words))
