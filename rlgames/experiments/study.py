"""A study trains several set-ups on the same seeds. Reward comparisons and sweeps are studies."""

import hashlib
import itertools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import filelock

from rlgames.core.errors import UserError, require_within
from rlgames.core.storage import replacing
from rlgames.experiments.local_executor import run_locally
from rlgames.experiments.ranking import Ranking, rank, save_ranking
from rlgames.experiments.ray_executor import run_on_ray
from rlgames.experiments.trials import Result, Trial
from rlgames.runs.config import Config
from rlgames.runs.layers import amend
from rlgames.runs.run_folder import RUNS, make_folder
from rlgames.runs.trainer import Trainer

MOST_SETUPS, MOST_TRIALS = 64, 1000
PLAN_FILE = "study.json"


@dataclass(frozen=True)
class Study:
    kind: str  # "compare" or "sweep"
    setups: dict[str, Config]
    seeds: int
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        require_within("seeds", self.seeds, 1, MOST_TRIALS)
        require_within("the number of set-ups", len(self.setups), 1, MOST_SETUPS)
        require_within("the number of trials", len(self.setups) * self.seeds, 1, MOST_TRIALS)

    @property
    def first(self) -> Config:
        return next(iter(self.setups.values()))

    def plan(self) -> str:
        """What a folder must match for its trials to count. More seeds may be added later."""
        setups = {name: config.as_table() for name, config in self.setups.items()}
        code = {name: sorted(config.reward.code) for name, config in self.setups.items()}
        plan = {"rules_version": self.first.game.rules_version, "setups": setups, "code": code}
        return json.dumps(plan, indent=1)

    def trials(self, folder: Path) -> list[Trial]:
        """Seed by seed, so that an interrupted study has treated its set-ups alike."""
        trials = []
        for offset, (number, (name, config)) in itertools.product(
            range(self.seeds), enumerate(self.setups.items(), 1)
        ):
            seed, slug = config.run.seed + offset, re.sub(r"[^\w.=-]+", "_", name)[:60]
            # One thread each: parallel trials would fight over more, and results would vary.
            config = amend(config, {"seed": seed, "threads": 1})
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
Reporter = Callable[[Path, int, int, tuple[Trial, Result | str] | None], None]


def run_study(study: Study, execution: Execution, report: Reporter = lambda *_: None) -> Ranking:
    """Run the trials that the study's folder lacks, then rank them and write the CSV and plot."""
    require_within("workers", 1 if execution.workers is None else execution.workers, 1, 1024)
    study.trials(Path())  # checks their seeds
    for name, config in study.setups.items():
        _try_out(name, config)
    with _claimed_folder(study, execution.out) as folder:
        trials = study.trials(folder)
        due = [trial for trial in trials if not trial.result_file.exists()]
        done, failures = len(trials) - len(due), []
        report(folder, done, len(trials), None)
        outcomes = (
            run_on_ray(due, execution.ray)
            if execution.ray and due
            else run_locally(due, execution.workers)
        )
        with closing(outcomes):
            for trial, outcome in outcomes:
                if isinstance(outcome, Result):
                    outcome.save(trial)
                else:
                    failures.append(
                        f"{trial.name}, seed {trial.config.run.seed}, failed: {outcome}"
                    )
                done += 1
                report(folder, done, len(trials), (trial, outcome))
        finished = [(trial, Result.load(trial)) for trial in trials if trial.result_file.exists()]
        if not finished:
            raise UserError(f"every trial failed. {failures[0]}")
        ranking = rank(finished, study.seeds, folder, study.notes, failures)
        save_ranking(ranking, finished)
    return ranking


def _try_out(name: str, config: Config) -> None:
    """Refuse now what would fail when its turn came."""
    try:
        with closing(config.game.simulator(config.options)) as simulator:
            trainer = Trainer(config, simulator)
            if config.run.start_from:
                trainer.adopt(Path(config.run.start_from))
    except UserError as error:
        raise UserError(f"{name}: {error}") from None


def _default_folders(study: Study) -> Iterator[Path]:
    """The same command finds the same folder, and so continues."""
    digest = hashlib.sha256((version("rlgames") + study.plan()).encode()).hexdigest()[:8]
    name = f"{study.kind}-{study.first.game.name}-{digest}"
    has_code = any(config.reward.code for config in study.setups.values())
    for number in itertools.count(1):
        folder = RUNS / (name if number == 1 else f"{name}-{number}")
        if not (has_code and folder.exists()):  # the code may have changed since
            yield folder


@contextmanager
def _claimed_folder(study: Study, out: Path | None) -> Iterator[Path]:
    candidates: Sequence[Path] | Iterator[Path] = [out] if out else _default_folders(study)
    with ExitStack() as stack:
        for folder in candidates:
            _require_same_plan(folder, study)
            make_folder(folder / "trials")
            try:
                stack.enter_context(
                    filelock.FileLock(folder / "trials" / "lock").acquire(blocking=False)
                )
            except filelock.Timeout:
                continue
            with replacing(folder / PLAN_FILE) as draft:
                draft.write_text(study.plan())
            yield folder
            return
    raise UserError(f"another process is working in {out}")


def _require_same_plan(folder: Path, study: Study) -> None:
    plan = folder / PLAN_FILE
    if plan.exists():
        if plan.read_text() != study.plan():
            raise UserError(f"{folder} holds a study with other settings; choose another --out")
        return
    for name in ("results.csv", "trials.csv", "curves.png", "config.toml"):
        if (folder / name).exists():
            raise UserError(f"{folder} already holds a {name}; choose another --out")
