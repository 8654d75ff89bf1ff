"""A study trains several set-ups on the same seeds. Reward comparisons and sweeps are studies."""

import itertools
import re
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rlgames.core.digests import digest
from rlgames.core.errors import UserError, require_within
from rlgames.core.randomness import Stream
from rlgames.core.storage import replacing
from rlgames.experiments.baselines import (
    baseline_lineup,
    baseline_words,
    measure_baselines,
    save_baselines,
)
from rlgames.experiments.evaluate import measure
from rlgames.experiments.local_executor import Outcome, run_locally
from rlgames.experiments.plan import Plan, claimed_folder
from rlgames.experiments.provenance import fingerprint
from rlgames.experiments.ranking import Ranking
from rlgames.experiments.ray_executor import require_cluster_address, run_on_ray
from rlgames.experiments.trials import Trial
from rlgames.runs.config import Config
from rlgames.runs.launch import Launch
from rlgames.runs.layers import amend
from rlgames.runs.policy_file import starting_policy
from rlgames.runs.record import RunRecord
from rlgames.runs.results import SetUp, best_first
from rlgames.runs.trainer import Trainer

MOST_SETUPS, MOST_TRIALS = 64, 1000


@dataclass(frozen=True)
class Study:
    kind: str  # "compare", "sweep" or "tune"
    setups: dict[str, Config]
    seeds: int
    notes: list[str] = field(default_factory=list)
    # The starting policies as they were first read. Studies made from this one share them.
    sources: dict[Path, bytes] = field(default_factory=dict, repr=False)
    launch: Launch | None = None  # its command, less the seeds

    def __post_init__(self) -> None:
        require_within("seeds", self.seeds, 1, MOST_TRIALS)
        require_within("the number of set-ups", len(self.setups), 1, MOST_SETUPS)
        require_within("the number of trials", len(self.setups) * self.seeds, 1, MOST_TRIALS)

    @property
    def first(self) -> Config:
        return next(iter(self.setups.values()))

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.first.game.name}"

    @cached_property
    def starts(self) -> dict[str, bytes]:
        """The policy file from which each set-up starts."""
        paths = {k: starting_policy(c).path for k, c in self.setups.items() if c.run.start_from}
        return {k: self.sources.setdefault(path, path.read_bytes()) for k, path in paths.items()}

    @cached_property
    def plan(self) -> Plan:
        """It leaves out the number of seeds, so that more may be added later."""
        return {
            "setups": {name: config.as_table() for name, config in self.setups.items()},
            "code": {name: fingerprint(config) for name, config in self.setups.items()},
            "starting weights": {name: digest(start) for name, start in self.starts.items()},
        }

    def start_file(self, folder: Path, name: str) -> Path:
        """The study's own copy, so that all trials start alike whatever becomes of the source."""
        return folder / "trials" / f"start-{digest(self.starts[name])}.safetensors"

    def copy_starts(self, folder: Path) -> None:
        for name, content in self.starts.items():
            if not (file := self.start_file(folder, name)).exists():
                with replacing(file) as temporary:
                    temporary.write_bytes(content)

    def trials(self, folder: Path) -> list[Trial]:
        """Seed by seed, so that an interrupted study has treated its set-ups alike."""
        trials = []
        for offset, (number, (name, config)) in itertools.product(
            range(self.seeds), enumerate(self.setups.items(), 1)
        ):
            seed, slug = config.run.seed + offset, re.sub(r"[^\w.=-]+", "_", name)[:60]
            start = (
                {"start_from": str(self.start_file(folder, name))} if name in self.starts else {}
            )
            # One thread each: parallel trials would fight over more, and results would vary.
            config = amend(config, {"seed": seed, "threads": 1}, start)
            trials.append(
                Trial(name, config, folder / "trials" / f"{number}-{slug}" / f"seed-{seed}")
            )
        return trials


@dataclass(frozen=True)
class Execution:
    out: Path | None = None
    workers: int | None = None
    ray: str | None = None  # the address of a cluster, in place of local workers
    baselines: Sequence[Any] = ()  # players to measure beside the set-ups


# Told the study's folder, its trials so far and in all, and the latest with its outcome.
Reporter = Callable[[Path, int, int, Outcome | None], None]


def run_study(study: Study, execution: Execution, report: Reporter = lambda *_: None) -> Ranking:
    check(study, execution)
    with claimed_folder(study.name, study.plan, execution.out) as folder:
        return complete(study, folder, execution, report)


def check(study: Study, execution: Execution) -> None:
    """Refuse now what would fail when its turn came."""
    require_within("workers", 1 if execution.workers is None else execution.workers, 1, 1024)
    require_cluster_address(execution.ray)
    study.trials(Path())  # checks their seeds
    for name, config in study.setups.items():
        here = config.run.device == "cuda" and not execution.ray  # else, open no CUDA context
        config = config if here else amend(config, {"device": "cpu"})
        try:
            with closing(config.game.simulator(config.options)) as simulator:
                Trainer(config, simulator, from_scratch=False).adopt_start()
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
    if execution.baselines:  # One episode shows whether they can play at all.
        measure(baseline_lineup(execution.baselines, study.setups), 1, 0, Stream.LEARNER)


def complete(study: Study, folder: Path, execution: Execution, report: Reporter) -> Ranking:
    """Run the trials that the study's folder lacks, then rank them and write the tables."""
    study.copy_starts(folder)
    if launch := study.launch:
        words = [*launch.words, "--seeds", str(study.seeds), *baseline_words(execution.baselines)]
        replace(launch, words=words).save(folder)
    trials = study.trials(folder)
    due = [trial for trial in trials if not trial.is_done]
    done, failures = len(trials) - len(due), []
    report(folder, done, len(trials), None)
    with closing(run_trials(due, execution)) as outcomes:
        for trial, failure in outcomes:
            if failure:
                failures.append(f"{trial.name}, seed {trial.config.run.seed}, failed: {failure}")
            done += 1
            report(folder, done, len(trials), (trial, failure))
    setups = [
        SetUp(name, [RunRecord(t.folder) for t in trials if t.name == name and t.is_tested])
        for name in study.setups
    ]
    if not (ranked := best_first(setup for setup in setups if setup.runs)):
        raise UserError(f"every trial failed. {failures[0]}")
    notes = [*study.notes, *(note for setup in ranked for note in _notes_on(setup))]
    baselines = []
    if execution.baselines:
        lineup = baseline_lineup(execution.baselines, study.setups)
        baselines, notes = measure_baselines(lineup, ranked), notes + lineup.notes
    save_baselines(baselines, folder)
    ranking = Ranking(study.setups, ranked, study.seeds, folder, notes, failures, baselines)
    ranking.save()
    return ranking


def _notes_on(setup: SetUp[RunRecord]) -> list[str]:
    missing = [
        f"Under {setup.name}, the event {event} never came in training."
        for event in setup.runs[0].about["never_came"]
        if all(event in run.about["never_came"] for run in setup.runs)
    ]
    return [*missing, *setup.failure_notes]


def run_trials(due: list[Trial], execution: Execution) -> Generator[Outcome, None, None]:
    """Outcomes as they arrive. After any of them, the caller may add to `due`.

    A trial that fails keeps its checkpoint, so the same command takes it up from there.
    """
    if execution.ray and due:
        return run_on_ray(due, execution.ray)
    return run_locally(due, execution.workers)
