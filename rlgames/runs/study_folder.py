"""Reading the folder of a study, whose set-ups can stand as players."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from reward_schemes.scheme import unknown
from rlgames.core.errors import UserError
from rlgames.runs.config import Table
from rlgames.runs.log import saved_validations
from rlgames.runs.outputs import PLAN_FILE
from rlgames.runs.run_folder import RunFolder, is_run, read_json

RESULT_FILE = "result.json"


def is_study(path: Path) -> bool:
    return (path / PLAN_FILE).is_file()


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.plan = path, read_json(path / PLAN_FILE, "setups")
        self.setups: dict[str, Table] = self.plan["setups"]

    def started(self, name: str) -> list[RunFolder]:
        """A set-up's trials, by seed."""
        pattern = f"trials/{list(self.setups).index(name) + 1}-*/seed-*/config.toml"
        folders = [file.parent for file in self.path.glob(pattern)]
        return [RunFolder(each) for each in sorted(folders, key=lambda f: (len(f.name), f.name))]

    def finished(self, name: str) -> list[RunFolder]:
        return [trial for trial in self.started(name) if (trial.path / RESULT_FILE).exists()]

    @cached_property
    def scores(self) -> dict[str, float]:
        """The mean test score of each set-up that has one, best first."""
        means = {
            name: float(np.mean([_score(trial) for trial in trials]))
            for name in self.setups
            if (trials := self.finished(name))
        }
        return dict(sorted(means.items(), key=lambda item: -item[1]))

    def player(self, name: str | None) -> tuple[Path, str]:
        """The trial that stands for a set-up, or else for the best one, and a note that says so."""
        name = next(iter(self.scores or self.setups)) if name is None else name
        trials = [trial for trial in self.finished(name) if is_run(trial.path)]
        if not trials:
            raise UserError(f"{self.path} has no finished trial of {name}")
        path = median_run(trials).path
        choice = f", the median of its {len(trials)} seeds in validation" * (len(trials) > 1)
        return path, f"The set-up {name} plays as {path}{choice}."


def _score(trial: RunFolder) -> float:
    return next(iter(read_json(trial.path / RESULT_FILE, "metrics")["metrics"].values()))


def median_run(runs: Sequence[RunFolder]) -> RunFolder:
    """By validation, so that the choice does not flatter it in a test."""
    validations = [saved_validations(run.read_log()) for run in runs]
    best = [scores.iloc[-1] if len(scores) else -np.inf for scores in validations]
    return runs[np.argsort(best, kind="stable")[(len(runs) - 1) // 2]]


def find_setup(path: Path) -> tuple[StudyFolder, str | None] | None:
    """From `STUDY/NAME` or a set-up's folder under `STUDY/trials`. `STUDY` alone names none."""
    if is_study(path):
        return StudyFolder(path), None
    home = next((parent for parent in path.parents if is_study(parent)), None)
    if home is None or path.is_file():
        return None
    study = StudyFolder(home)
    for name in study.setups:
        folders = [trial.path.parent for trial in study.started(name)]
        if path in (home / name, *folders):
            return study, name
    if path.exists() or path.is_relative_to(home / "trials") or home == Path():
        return None
    raise UserError(f"{home}: {unknown('set-up', str(path.relative_to(home)), study.setups)}")
