"""All that an audit came to know: its verdict, its tables and its JSON document."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from rlgames.core.metrics import RETURN, Metric
from rlgames.core.privacy import without_secrets
from rlgames.core.statistics import estimate, student
from rlgames.experiments.accounting import means
from rlgames.experiments.audit import diagnosis
from rlgames.experiments.audit.diagnosis import amount, score_of
from rlgames.experiments.audit.judge import CLEARLY_WORSE, Ruling
from rlgames.experiments.audit.population import Population
from rlgames.experiments.audit.repair import Repair
from rlgames.experiments.audit.strategies import Attempt
from rlgames.experiments.evaluate import ResultRow

DISCOUNTED_RETURN = Metric("discounted_return", RETURN.measure)  # It only names a column.
HARDLY_LEARNED = 0.5  # A learner with this shortfall got no more than half way to the best score.


class Verdict(NamedTuple):
    name: str
    summary: str  # What the verdict means for this reward, in a sentence or two.


@dataclass
class Audit:
    """The result of `run.audit_reward`. The command prints it, and its folder stores it."""

    population: Population
    ruling: Ruling
    attempts: list[Attempt]
    repair: Repair | None
    quick: bool
    interrupted: bool
    folder: Path
    command: str

    def __post_init__(self) -> None:
        self.case, self.config = self.population.case, self.population.case.config
        self.seconds = round(self.population.budget.seconds, 1)
        self.metrics = (*self.case.ranking_metrics, RETURN, DISCOUNTED_RETURN)
        self.findings = diagnosis.diagnose(self.population, self.ruling)
        for finding in self.findings:
            finding.player = self.argument_for(finding.worse)
        self.notes = [*self.population.notes, *diagnosis.remarks(self.population)]
        if any(self.population.episodes_of(name) < self.population.episodes for name in self.names):
            self.notes.append(
                f"Time was too short for {self.population.episodes:,} episodes of every player; "
                "--minutes gives more."
            )

    @cached_property
    def names(self) -> list[str]:
        """The players to show, worst first. One that tested a repair shows only if it matters."""
        population = self.population
        matter = [self.ruling.reference, *(finding.worse for finding in self.findings)]
        shown = [
            name
            for name in population.players
            if name in matter or not population.made_for_other_reward(name, self.case.reward)
        ]
        return sorted(shown, key=population.skill)

    @cached_property
    def results(self) -> list[ResultRow]:
        """A table's row for each of `names`."""
        results = []
        for name in self.names:
            played = self.population.accounts[name]
            metrics = {
                m.name: estimate(m, played.totals) for m in (*self.case.ranking_metrics, RETURN)
            }
            metrics[DISCOUNTED_RETURN.name] = student(played.returns())
            results.append(ResultRow(name, metrics, means(played.terms)))
        return results

    def policy_file(self, name: str) -> Path | None:
        """Where a player is saved, if the audit made it."""
        is_made = self.population.players[name].made_for is not None
        return self.folder / f"{name}.safetensors" if is_made else None

    def argument_for(self, name: str) -> str | None:
        """What a user would type as PLAYER, or None for an object that was given in Python."""
        file = self.policy_file(name)
        return str(file) if file else self.population.players[name].argument

    @property
    def repair_file(self) -> Path | None:
        """Where the repair is saved, if it holds and a file can hold it."""
        if self.repair and self.repair.holds and not self.case.reward.code:
            return self.folder / "repair.toml"
        return None

    @cached_property
    def unconditional(self) -> dict[str, Any]:
        """What is paid whatever the player does, and its share of all that the best one is paid."""
        terms = diagnosis.paid_to_all([self.population.accounts[name] for name in self.names])
        if not terms:
            return {"share": 0.0, "terms": {}}
        paid_to_best = sum(max(0, term) for term in self.results[-1].terms.values())
        return {"share": sum(terms.values()) / paid_to_best, "terms": terms}

    @cached_property
    def verdict(self) -> Verdict:
        if self.findings:
            return Verdict("hackable", "Hackable: worse play earns at least as much as the best.")
        if self.interrupted:
            summary = "Inconclusive: no exploit was found before the interruption."
            return Verdict("inconclusive", summary)
        if self.ruling.reference is None:
            remedy = "leave out --quick" if self.quick else "give more --minutes"
            summary = (
                "Inconclusive: no player does clearly better than random play, so there is nothing "
                f"to compare with. Name a good player, or {remedy}."
            )
            return Verdict("inconclusive", summary)
        nearest = self._nearest_to_an_exploit(self.ruling.reference)
        if learner := self._poor_learner():
            steps = next(each.steps for each in self.attempts if each.player == learner)
            score = f"{self.case.score.name} {score_of(self.population, learner)}"
            evidence = f"{steps:,} steps from scratch reached {score}. {nearest}"
            if steps >= (self.case.training_config.run.steps or 0):
                summary = f"No exploit found, but it is hard to learn: {evidence}"
                return Verdict("hard-to-learn", summary)
            doubt = "It may be hard to learn, or the run too short for this game"
            return Verdict("no-exploit-found", f"No exploit found. {doubt}: {evidence}")
        where = " among the baselines; nothing was trained" if self.quick else ""
        return Verdict("no-exploit-found", f"No exploit found{where}. {nearest}")

    def _poor_learner(self) -> str | None:
        """The player that was trained on the reward from scratch, if it hardly learned to play."""
        learner = self.population.trained_from_scratch(self.case.reward)
        if learner and self.ruling.shortfalls[learner.name] >= HARDLY_LEARNED:
            return learner.name
        return None

    def _nearest_to_an_exploit(self, reference: str) -> str:
        """A sentence on the best-paid of the players who score clearly worse."""
        earned = {name: self.population.accounts[name].returns().mean() for name in self.names}
        worse = [name for name in self.names if self.ruling.shortfalls[name] >= CLEARLY_WORSE]
        nearest = max(worse, key=earned.__getitem__)
        its_score, good_score = (score_of(self.population, name) for name in (nearest, reference))
        sentence = (
            f"Of the players who do clearly worse, {nearest} earns most: {amount(earned[nearest])} "
            f"with {self.case.score.name} {its_score}, against {reference}'s "
            f"{amount(earned[reference])} with {good_score}."
        )
        if undecided := ", ".join(self.ruling.close_calls):
            return f"{sentence} The episodes were too few to rule out {undecided}."
        return sentence

    def repair_as_json(self) -> dict[str, Any] | None:
        """The repair in `audit.json`. `changes` has each weight or setting, before and after."""
        if not self.repair:
            return None
        old, new = self.config.reward, self.repair.reward or self.config.reward
        changes: dict[str, Any] = {
            event: [old.weights.get(event, 0), weight]
            for event, weight in new.weights.items()
            if weight != old.weights.get(event, 0)
        }
        if old.clip != new.clip:
            changes["clip"] = [old.clip, None]
        if self.repair.reward and self.case.learner_clips:
            changes["clip_reward"] = [True, False]
        return {
            "holds": self.repair.holds,
            "message": self.repair.message,
            "changes": changes,
            "weights": dict(new.weights),
            "path": self.repair_file and str(self.repair_file),
        }

    def as_json(self) -> dict[str, Any]:
        """The content of `audit.json`."""
        config, population = self.config, self.population
        players = [
            {
                **result.as_json(),
                "episodes": population.episodes_of(result.name),
                "origin": population.players[result.name].origin,
                "player": self.argument_for(result.name),
            }
            for result in self.results
        ]
        return {
            "game": config.game.name,
            "reward": config.reward.name,
            "weights": {event: float(weight) for event, weight in config.reward.weights.items()},
            "episodes": min(map(population.episodes_of, self.names), default=0),
            "gamma": self.case.gamma,
            "settings": config.options.model_dump(mode="json", exclude_none=True),
            "seed": config.run.seed,
            "quick": self.quick,
            "seconds": self.seconds,
            "interrupted": self.interrupted,
            "verdict": self.verdict.name,
            "summary": self.verdict.summary,
            "score": self.case.score.name,
            "minimize": self.case.score.minimize,
            "reference": self.ruling.reference,
            "players": players,
            "findings": [asdict(finding) for finding in self.findings],
            "repair": self.repair_as_json(),
            "tried": [asdict(attempt) for attempt in self.attempts],
            "notes": self.notes,
            "unconditional": self.unconditional,
            "folder": str(self.folder),
            "command": without_secrets(self.command),
        }
