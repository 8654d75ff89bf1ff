"""The runs, studies and audits that lie in a folder."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from reward_schemes.scheme import unknown
from rlgames.core.errors import UserError
from rlgames.core.metrics import Metric
from rlgames.core.outside import names_code
from rlgames.core.statistics import Estimate
from rlgames.games import all_games
from rlgames.reports.comparison import AUDIT_FILE, study_comparison
from rlgames.reports.saved_run import UNUSABLE, SavedRun
from rlgames.runs.config import Table
from rlgames.runs.folders import RUNS
from rlgames.runs.outputs import PLAN_FILE
from rlgames.runs.record import Trained, holds_run
from rlgames.runs.results import SetUp
from rlgames.runs.run_folder import read_json
from rlgames.runs.study_folder import StudyFolder, is_study

DEEPEST = 3  # folders below `runs/`


@dataclass(frozen=True)
class Entry:
    """Of a study, the agent, reward, training and score are those of its best set-up."""

    path: Path
    kind: str  # run, study or audit
    game: str
    status: str
    saved_at: float
    agent: str | None = None
    reward: str | None = None
    settings: Table = field(default_factory=dict)  # where it differs from the defaults
    trained: Trained | None = None
    metric: Metric | None = None
    score: Estimate | None = None
    tested: bool = False  # or else the score is its best in validation
    seeds: int = 1
    setups: list[str] = field(default_factory=list)  # best first

    def as_json(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            **{key: getattr(self, key) for key in ("kind", "game", "agent", "reward", "settings")},
            **(self.trained.as_json() if self.trained else {"steps": None, "seconds": None}),
            "metric": self.metric and self.metric.name,
            "score": self.score and self.score.mean,
            "score_low": self.score and self.score.low,
            "score_high": self.score and self.score.high,
            "score_from": self.score and ("test" if self.tested else "validation"),
            **{key: getattr(self, key) for key in ("status", "seeds", "setups")},
            "date": datetime.fromtimestamp(self.saved_at).isoformat(timespec="seconds"),
        }


def find_entries(game: str | None, home: Path | None) -> tuple[list[Entry], list[str]]:
    """Oldest first, and a note on each folder that cannot be read.

    With no `home`, they are those under `runs/` and those directly in the current folder.
    """
    if home and not home.is_dir():
        raise UserError(f"there is no folder {home}")
    folders = _folders(home, DEEPEST) if home else [*_folders(Path(), 1), *_folders(RUNS, DEEPEST)]
    entries, notes = [], []
    for folder in dict.fromkeys(folders):
        try:
            entries.append(_entry(folder))
        except UNUSABLE as error:
            notes.append(f"Left out: {error}")
    known = dict.fromkeys([*all_games(), *(entry.game for entry in entries)])
    if game is not None and game not in known:
        raise UserError(unknown("game", game, known))
    chosen = [entry for entry in entries if game in (None, entry.game)]
    return sorted(chosen, key=lambda entry: entry.saved_at), notes


def _folders(path: Path, depth: int) -> Iterator[Path]:
    with suppress(OSError):  # such as another user's folder
        if (path / AUDIT_FILE).is_file() or is_study(path) or holds_run(path):
            yield path
        elif depth:
            for child in sorted(path.glob("[!.]*/")):
                yield from _folders(child, depth - 1)


def _entry(path: Path) -> Entry:
    if (file := path / AUDIT_FILE).is_file():
        audit = read_json(file, "game", "reward", "verdict")
        about = audit["game"], audit["verdict"], file.stat().st_mtime
        return Entry(path, "audit", *about, reward=audit["reward"])
    if not is_study(path):
        run = SavedRun(path)
        return _of_player(path, SetUp("", [run]), run.folder.config, kind="run", status=run.status)
    study = StudyFolder(path)
    if not any(map(study.started, study.setups)):
        table = next(iter(study.setups.values()))
        return Entry(path, "study", table["game"], "unfinished", (path / PLAN_FILE).stat().st_mtime)
    comparison = study_comparison(study, {})
    ranked, status = comparison.ranked, "unfinished" if comparison.notes else "finished"
    setups = [each.name for each in ranked]
    return _of_player(path, ranked[0], path / PLAN_FILE, kind="study", status=status, setups=setups)


def _of_player(path: Path, player: SetUp[SavedRun], dated: Path, **about: Any) -> Entry:
    run = player.runs[0]
    metric, table = run.metrics[0], run.settings
    score, validated = player.estimate(metric), run.saved_validation
    plain = {"preset": "default" if about["kind"] == "run" else "compare", "seed": 0}
    settings: Table = {"env": table["env"]} if "env" in table else {}
    settings |= {"network": table["network"]} if names_code(table.get("network")) else {}
    settings |= {key: table[key] for key in plain if table.get(key, plain[key]) != plain[key]}
    return Entry(
        path,
        game=table["game"],
        saved_at=dated.stat().st_mtime,
        agent=table["agent"],
        reward=table["reward"].get("name"),
        settings=settings | run.departures,
        trained=player.trained,
        metric=metric,
        score=score or (None if validated is None else Estimate(validated, None, None)),
        tested=score is not None,
        seeds=len(player.counted),
        **about,
    )
