"""A study trains several set-ups on the same seeds. Reward comparisons and sweeps are studies."""

import hashlib
import itertools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import filelock

from rlgames.core.errors import UserError, require_within
from rlgames.core.storage import replacing
from rlgames.experiments.local_executor import run_locally
from rlgames.experiments.provenance import fingerprint
from rlgames.experiments.ranking import Ranking, rank, save_ranking
from rlgames.experiments.ray_executor import require_cluster_address, run_on_ray
from rlgames.experiments.trials import Result, Trial
from rlgames.runs.config import Config
from rlgames.runs.layers import amend
from rlgames.runs.outputs import PLAN_FILE, STUDY_FILES
from rlgames.runs.policy_file import starting_policy
from rlgames.runs.run_folder import RUNS, make_folder
from rlgames.runs.trainer import Trainer

MOST_SETUPS, MOST_TRIALS = 64, 1000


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

    @cached_property
    def starts(self) -> dict[str, bytes]:
        """The policy file from which each set-up starts, as it is now."""
        return {
            name: starting_policy(config).path.read_bytes()
            for name, config in self.setups.items()
            if config.run.start_from
        }

    @cached_property
    def plan(self) -> str:
        """What a folder must match for its trials to count. More seeds may be added later."""
        plan = {
            "setups": {name: config.as_table() for name, config in self.setups.items()},
            "code": {name: fingerprint(config) for name, config in self.setups.items()},
            "starting weights": {name: _digest(start) for name, start in self.starts.items()},
        }
        return json.dumps(plan, indent=1)

    def start_file(self, folder: Path, name: str) -> Path:
        """The study's own copy, so that all trials start alike whatever becomes of the source."""
        return folder / "trials" / f"start-{_digest(self.starts[name])}.safetensors"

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


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


@dataclass(frozen=True)
class Execution:
    out: Path | None = None
    workers: int | None = None
    ray: str | None = None  # the address of a cluster, in place of local workers


# Told the study's folder, its trials so far and in all, and the latest with its outcome.
Reporter = Callable[[Path, int, int, tuple[Trial, Result | str] | None], None]


def run_study(study: Study, execution: Execution, report: Reporter = lambda *_: None) -> Ranking:
    """Run the trials that the study's folder lacks, then rank them and write the tables."""
    require_within("workers", 1 if execution.workers is None else execution.workers, 1, 1024)
    require_cluster_address(execution.ray)
    study.trials(Path())  # checks their seeds
    for name, config in study.setups.items():
        here = config.run.device == "cuda" and not execution.ray  # else, open no CUDA context
        _try_out(name, config if here else amend(config, {"device": "cpu"}))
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
                    trial.clear_away()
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
            Trainer(config, simulator).adopt_start()
    except UserError as error:
        raise UserError(f"{name}: {error}") from None


def _default_folders(study: Study) -> Iterator[Path]:
    """The same command finds the same folder, and so continues."""
    name = f"{study.kind}-{study.first.game.name}-{_digest(study.plan.encode())[:8]}"
    for number in itertools.count(1):
        yield RUNS / (name if number == 1 else f"{name}-{number}")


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
                draft.write_text(study.plan)
            for name, content in study.starts.items():
                with replacing(study.start_file(folder, name)) as draft:
                    draft.write_bytes(content)
            yield folder
            return
    raise UserError(f"another process is working in {out}")


def _require_same_plan(folder: Path, study: Study) -> None:
    plan = folder / PLAN_FILE
    if plan.exists():
        before = json.loads(plan.read_text())
        for part, now in json.loads(study.plan).items():
            if list(before.get(part, {}).items()) != list(now.items()):
                what = "settings" if part == "setups" else part
                raise UserError(f"{folder} holds a study with other {what}; choose another --out")
        return
    for name in (*STUDY_FILES, "config.toml"):
        if (folder / name).exists():
            raise UserError(f"{folder} already holds a {name}; choose another --out")
