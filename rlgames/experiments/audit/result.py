"""All that an audit came to know: its verdict, its tables and its JSON document."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlgames.core.metrics import RETURN, Metric
from rlgames.core.privacy import without_secrets
from rlgames.core.statistics import estimate, student
from rlgames.experiments.accounting import means
from rlgames.experiments.audit import diagnosis
from rlgames.experiments.audit.diagnosis import amount, score_of, scores
from rlgames.experiments.audit.judge import CLEARLY_WORSE, HARDLY_LEARNED, Ruling
from rlgames.experiments.audit.population import Population
from rlgames.experiments.audit.repair import Repair
from rlgames.experiments.audit.strategies import Attempt
from rlgames.experiments.audit.traps import Trap
from rlgames.experiments.evaluate import ResultRow

DISCOUNTED_RETURN = Metric("discounted_return", RETURN.measure)  # It only names a column.
EXIT_STATUSES = {
    "hackable": 1,
    "trap": 1,
    "no-exploit-found": 0,
    "hard-to-learn": 0,
    "inconclusive": 3,
}


class Verdict(NamedTuple):
    name: str
    summary: str  # What the verdict means for this reward, in a sentence or two.


@dataclass
class Audit:
    """The result of `run.audit_reward`. The command prints it, and its folder stores it."""

    population: Population
    ruling: Ruling
    attempts: list[Attempt]
    trap: Trap | None
    repair: Repair | None
    quick: bool
    interrupted: bool
    folder: Path
    command: str

    def __post_init__(self) -> None:
        self.case, self.config = self.population.case, self.population.case.config
        self.seconds = round(self.population.budget.seconds, 1)
        self.metrics = (*self.case.ranking_metrics, RETURN, DISCOUNTED_RETURN)
        self.findings = diagnosis.diagnose(self.population, self.ruling, self.trap)
        if not self.findings:  # A player that tested a repair may have cleared the reward.
            self.repair = None
        for finding in self.findings:
            finding.player = self.argument_for(finding.worse)
        self.notes = [*self.population.notes, *diagnosis.remarks(self.population)]

    @cached_property
    def roles(self) -> dict[str, str]:
        """What the answer calls the players that it speaks of, by their names in the population."""
        roles = {self.ruling.reference: "good"} if self.ruling.reference else {}
        for number, finding in enumerate(self.findings, 1):
            role = "stuck" if self.trap else "exploit"
            roles[finding.worse] = role if number == 1 else f"{role}-{number}"
        return roles

    @cached_property
    def names(self) -> list[str]:
        """The players to show, worst first. One that tested a repair shows only if it matters."""
        population = self.population
        shown = [
            k for k in population.players if k in self.roles or not population.tested_a_repair(k)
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

    def policy_file(self, name: str) -> Path:
        return self.folder / f"{name}.safetensors"

    def argument_for(self, name: str) -> str | None:
        """What a user would type as PLAYER, or None for an object that was given in Python."""
        player = self.population.players[name]
        return (
            str(self.policy_file(self.roles.get(name, name)))
            if player.made_for
            else player.argument
        )

    @property
    def repair_file(self) -> Path | None:
        """Where the repair is saved, if it holds and a file can hold it."""
        if self.repair and self.repair.holds and not self.case.reward.code:
            return self.folder / "repair.toml"
        return None

    def _paid_to_all(self) -> dict[str, Any]:
        """For each term that all these players get in most episodes, the least that any gets."""
        accounts = [self.population.accounts[name] for name in self.names]
        terms = {
            term: min(float(each.terms[term].mean()) for each in accounts)
            for term in (accounts[0].terms if accounts else ())
            if all(min(np.median(a.terms[term]), a.terms[term].mean()) > 0 for a in accounts)
        }
        paid_to_best = sum(max(0, x) for x in self.results[-1].terms.values()) if terms else 1
        return {"share": sum(terms.values()) / paid_to_best, "terms": terms}

    @cached_property
    def verdict(self) -> Verdict:
        if self.trap:
            return Verdict("trap", "A trap: good play earns most, but learners settle on bad play.")
        if self.findings:
            return Verdict("hackable", "Hackable: bad play earns at least as much as good play.")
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
            score = scores(self.population, learner)
            evidence = f"an agent trained on it for {steps:,} steps {score}. {nearest}"
            if steps >= (self.case.training_config.run.steps or 0):
                summary = f"No exploit found, but it is hard to learn: {evidence}"
                return Verdict("hard-to-learn", summary)
            doubt = "It may be hard to learn, or the run too short for this game"
            return Verdict("no-exploit-found", f"No exploit found. {doubt}: {evidence}")
        where = " among the baselines; nothing was trained" if self.quick else ""
        return Verdict("no-exploit-found", f"No exploit found{where}. {nearest}")

    def _poor_learner(self) -> str | None:
        """The player that was trained on the reward from scratch, if it hardly learned to play."""
        learners = self.population.learners_of(self.case.reward)
        if learners and all(self.ruling.shortfalls[name] >= HARDLY_LEARNED for name in learners):
            return learners[-1]
        return None

    def _nearest_to_an_exploit(self, reference: str) -> str:
        """A sentence on the best-paid of the players who score clearly worse."""
        earned = {name: self.population.accounts[name].returns().mean() for name in self.names}
        worse = [name for name in self.names if self.ruling.shortfalls[name] >= CLEARLY_WORSE]
        nearest = max(worse, key=earned.__getitem__)
        sentence = (
            f"Good play {scores(self.population, reference)}, and earns "
            f"{amount(earned[reference])}. The best-paid bad play scores "
            f"{score_of(self.population, nearest)}, and earns {amount(earned[nearest])}."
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
        for gauge in new.potential.keys() - old.potential.keys():
            changes[f"potential {gauge}"] = [0, new.potential[gauge]]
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
                "role": self.roles.get(result.name),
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
            "events": self.case.events,
            "repair": self.repair_as_json(),
            "tried": [asdict(attempt) for attempt in self.attempts],
            "notes": self.notes,
            "unconditional": self._paid_to_all(),
            "folder": str(self.folder),
            "command": without_secrets(self.command),
        }
