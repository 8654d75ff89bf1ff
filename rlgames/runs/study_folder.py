"""Reading the folder of a study, whose set-ups can stand as players."""

from pathlib import Path

from reward_schemes.scheme import unknown
from rlgames.core.errors import UserError
from rlgames.runs.config import Table
from rlgames.runs.outputs import BASELINES_FILE, PLAN_FILE
from rlgames.runs.record import RunRecord, holds_run
from rlgames.runs.results import Baseline, SetUp, best_first
from rlgames.runs.run_folder import read_json


def is_study(path: Path) -> bool:
    return (path / PLAN_FILE).is_file()


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.plan = path, read_json(path / PLAN_FILE, "setups")
        self.setups: dict[str, Table] = self.plan["setups"]

    @property
    def baselines(self) -> list[Baseline]:
        if not (file := self.path / BASELINES_FILE).exists():
            return []
        return [Baseline.from_json(each) for each in read_json(file, "baselines")["baselines"]]

    def started(self, name: str) -> list[Path]:
        """The folders of a set-up's trials, by seed."""
        pattern = f"trials/{list(self.setups).index(name) + 1}-*/seed-*"
        folders = filter(holds_run, self.path.glob(pattern))
        return sorted(folders, key=lambda folder: (len(folder.name), folder.name))

    def player(self, name: str | None) -> tuple[Path, str]:
        """The trial that stands for a set-up, or else for the best one, and a note that says so."""
        names = list(self.setups) if name is None else [name]
        setups = [SetUp(each, [*map(RunRecord, self.started(each))]) for each in names]
        if not (ranked := best_first(setup for setup in setups if setup.tested)):
            raise UserError(f"{self.path} has no finished trial of {names[0]}")
        best, seeds = ranked[0], len(ranked[0].tested)
        choice = f", the median of its {seeds} seeds in validation" if seeds > 1 else ""
        return best.typical.path, f"The set-up {best.name} plays as {best.typical.path}{choice}."


def find_setup(path: Path) -> tuple[StudyFolder, str | None] | None:
    """From `STUDY/NAME` or a set-up's folder under `STUDY/trials`. `STUDY` alone names none."""
    if is_study(path):
        return StudyFolder(path), None
    home = next((parent for parent in path.parents if is_study(parent)), None)
    if home is None or path.is_file():
        return None
    study = StudyFolder(home)
    for name in study.setups:
        folders = [trial.parent for trial in study.started(name)]
        if path in (home / name, *folders):
            return study, name
    if path.exists() or path.is_relative_to(home / "trials") or home == Path():
        return None
    raise UserError(f"{home}: {unknown('set-up', str(path.relative_to(home)), study.setups)}")
