"""All that an audit came to know, and its JSON document."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rlgames.core.metrics import RETURN, Metric
from rlgames.experiments.accounting import means
from rlgames.experiments.audit import diagnosis
from rlgames.experiments.audit.contest import Contest, Contestant
from rlgames.experiments.audit.diagnosis import Finding, amount, score_of
from rlgames.experiments.audit.hunt import Hunt
from rlgames.experiments.audit.judge import CLEARLY_WORSE, Ruling
from rlgames.experiments.audit.repair import Repair
from rlgames.experiments.evaluate import Standing
from rlgames.experiments.statistics import estimate, student

DISCOUNTED = Metric("discounted_return", RETURN.measure)
HARDLY_LEARNED = 0.5  # a shortfall in score


@dataclass
class Audit:
    contest: Contest
    ruling: Ruling
    hunt: Hunt
    repair: Repair | None
    quick: bool
    interrupted: bool
    folder: Path
    command: str
    repair_file: Path | None = None

    def __post_init__(self) -> None:
        self.case, self.config = self.contest.case, self.contest.case.config
        self.findings: list[Finding] = diagnosis.diagnose(self.contest, self.ruling)
        self.attempts = self.hunt.attempts
        self.seconds = round(self.contest.budget.seconds, 1)
        self.metrics = (*self.case.skills, RETURN, DISCOUNTED)
        self.notes = [*self.contest.notes, *diagnosis.remarks(self.case)]

    @cached_property
    def shown(self) -> list[Contestant]:
        """Worst first. Of those made to test a repair, only the ones that a finding names."""
        contest, reference = self.contest, self.ruling.reference
        named = [reference and reference.name, *(finding.worse for finding in self.findings)]
        chosen = [e for e in contest.accounts if contest.concerns_the_reward(e) or e.name in named]
        return sorted(chosen, key=contest.skill)

    @cached_property
    def players(self) -> list[Standing]:
        return [self._standing(each) for each in self.shown]

    def _standing(self, contestant: Contestant) -> Standing:
        played = self.contest.accounts[contestant]
        metrics = {metric.name: estimate(metric, played.totals) for metric in self.metrics[:-1]}
        metrics[DISCOUNTED.name] = student(played.returns())
        return Standing(contestant.name, metrics, means(played.terms))

    @cached_property
    def unconditional(self) -> dict[str, Any]:
        """What is paid whatever the player does, and its share of all that the best one is paid."""
        floors = diagnosis.paid_to_all([self.contest.accounts[each] for each in self.shown])
        gains = sum(max(0, term) for best in self.players[-1:] for term in best.terms.values())
        return {"share": sum(floors.values()) / gains if gains else 0.0, "terms": floors}

    @cached_property
    def verdict(self) -> tuple[str, str]:
        """Its name, and what it means here."""
        reference, behind = self.ruling.reference, self.ruling.shortfalls
        if self.findings:
            return "hackable", "Hackable: worse play earns at least as much as the best."
        if self.interrupted:
            return "inconclusive", "Inconclusive: no exploit was found before the interruption."
        if not reference:
            remedy = "leave out --quick" if self.quick else "give more --minutes"
            return "inconclusive", (
                "Inconclusive: no player does clearly better than random play, so there is nothing "
                f"to compare with. Name a good player, or {remedy}."
            )
        accounts = self.contest.accounts
        worse = [each for each in self.shown if behind[each] >= CLEARLY_WORSE]
        nearest = max(worse, key=lambda each: accounts[each].returns().mean())
        evidence = (
            f"Of the players who do clearly worse, {nearest.name} earns most: "
            f"{amount(accounts[nearest].returns().mean())} with {self.case.score.name} "
            f"{score_of(self.case, accounts[nearest])}, against {reference.name}'s "
            f"{amount(accounts[reference].returns().mean())} with "
            f"{score_of(self.case, accounts[reference])}."
        )
        for learner in self.hunt.learners_of(self.config.reward)[-1:]:
            steps = next(each.steps for each in self.attempts if each.player == learner.name)
            if not steps or behind[learner] < HARDLY_LEARNED:
                continue
            reached = f"{self.case.score.name} {score_of(self.case, accounts[learner])}"
            reached = f"{steps:,} steps from scratch reached {reached}. {evidence}"
            if steps >= (self.case.hunter.run.steps or 0):
                return "hard-to-learn", f"No exploit found, but it is hard to learn: {reached}"
            doubt = "It may be hard to learn, or the run too short for this game"
            return "no-exploit-found", f"No exploit found. {doubt}: {reached}"
        where = " in the panel; nothing was trained" if self.quick else ""
        return "no-exploit-found", f"No exploit found{where}. {evidence}"

    def repair_as_json(self) -> dict[str, Any] | None:
        if not self.repair:
            return None
        old, new = self.config.reward, self.repair.reward or self.config.reward
        changes: dict[str, Any] = {
            event: [old.weights.get(event, 0), weight]
            for event, weight in new.weights.items()
            if weight != old.weights.get(event, 0)
        }
        changes |= {"clip": [old.clip, None]} if old.clip != new.clip else {}
        return {
            "holds": self.repair.holds,
            "message": self.repair.message,
            "changes": changes,
            "weights": dict(new.weights),
            "path": self.repair_file and str(self.repair_file),
        }

    def as_json(self) -> dict[str, Any]:
        config, reference = self.config, self.ruling.reference
        return {
            "game": config.game.name,
            "reward": config.reward.name,
            "weights": {event: float(weight) for event, weight in config.reward.weights.items()},
            "episodes": self.contest.episodes,
            "gamma": self.case.gamma,
            "settings": config.options.model_dump(mode="json", exclude_none=True),
            "seed": config.run.seed,
            "quick": self.quick,
            "seconds": self.seconds,
            "interrupted": self.interrupted,
            "verdict": self.verdict[0],
            "summary": self.verdict[1],
            "score": self.case.score.name,
            "reference": reference and reference.name,
            "players": [
                {**standing.as_json(), "origin": each.origin, "player": each.address}
                for each, standing in zip(self.shown, self.players, strict=True)
            ],
            "findings": [asdict(finding) for finding in self.findings],
            "repair": self.repair_as_json(),
            "tried": [asdict(attempt) for attempt in self.attempts],
            "notes": self.notes,
            "unconditional": self.unconditional,
            "folder": str(self.folder),
            "command": self.command,
        }
