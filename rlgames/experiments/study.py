"""A study trains several set-ups on the same seeds. Reward comparisons and sweeps are studies."""

import itertools
import re
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from rlgames.core.errors import UserError, require_within
from rlgames.core.storage import replacing
from rlgames.experiments.local_executor import Outcome, run_locally
from rlgames.experiments.plan import Plan, claimed_folder, digest
from rlgames.experiments.provenance import fingerprint
from rlgames.experiments.ranking import Ranking, rank, save_ranking
from rlgames.experiments.ray_executor import require_cluster_address, run_on_ray
from rlgames.experiments.trials import Result, Trial
from rlgames.runs.config import Config
from rlgames.runs.layers import amend
from rlgames.runs.policy_file import starting_policy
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
                with replacing(file) as draft:
                    draft.write_bytes(content)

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


def complete(study: Study, folder: Path, execution: Execution, report: Reporter) -> Ranking:
    """Run the trials that the study's folder lacks, then rank them and write the tables."""
    study.copy_starts(folder)
    trials = study.trials(folder)
    due = [trial for trial in trials if not trial.result_file.exists()]
    done, failures = len(trials) - len(due), []
    report(folder, done, len(trials), None)
    with closing(run_trials(due, execution)) as outcomes:
        for trial, outcome in outcomes:
            if isinstance(outcome, str):
                failures.append(f"{trial.name}, seed {trial.config.run.seed}, failed: {outcome}")
            done += 1
            report(folder, done, len(trials), (trial, outcome))
    finished = [(trial, Result.load(trial)) for trial in trials if trial.result_file.exists()]
    if not finished:
        raise UserError(f"every trial failed. {failures[0]}")
    ranking = rank(finished, study.seeds, folder, study.notes, failures)
    save_ranking(ranking, finished)
    return ranking


def run_trials(due: list[Trial], execution: Execution) -> Generator[Outcome, None, None]:
    """Outcomes as they arrive, each saved. After any of them, the caller may add to `due`."""
    on_ray = execution.ray if due else None
    outcomes = run_on_ray(due, on_ray) if on_ray else run_locally(due, execution.workers)
    with closing(outcomes):
        for trial, outcome in outcomes:
            if isinstance(outcome, Result):
                outcome.save(trial)
            else:
                trial.clear_away()
            yield trial, outcome
