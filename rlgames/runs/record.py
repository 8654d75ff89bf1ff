"""A run as its folder tells it. Reading one needs none of the code that it was made with."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from rlgames.core.errors import UserError
from rlgames.core.metrics import Goal, Metric, total
from rlgames.core.statistics import Estimate
from rlgames.games import all_games
from rlgames.runs.config import Table, validated
from rlgames.runs.log import saved_validations
from rlgames.runs.run_folder import RunFolder, read_json
from rlgames.runs.settings import BUDGETS

OLD_RESULT_FILE = "result.json"  # in which a study's trial kept its test until 0.3.0


@dataclass(frozen=True)
class FinalTest:
    """How the saved policy played on episodes that training never saw."""

    scores: dict[str, Estimate]
    random: dict[str, Estimate] = field(default_factory=dict)  # a study's trial has none
    seed: int = 0  # of the episodes
    episodes: int | None = None
    about: Table = field(default_factory=dict)  # the `run` of test.json


@dataclass(frozen=True)
class Trained:
    """How long a player trained."""

    steps: int
    seconds: float | None = None
    continued: bool = False  # whether it started from another player's weights

    def as_json(self) -> dict[str, float | None]:
        return {"steps": self.steps, "seconds": self.seconds}


def holds_run(path: Path) -> bool:
    folder = RunFolder(path)
    others = (folder.policy, folder.metrics, folder.checkpoint.parent)
    return folder.config.is_file() and any(each.exists() for each in others)


class RunRecord:
    def __init__(self, path: Path) -> None:
        if not holds_run(path):
            raise UserError(f"{path} holds no run" if path.exists() else f"there is no {path}")
        self.path, self.folder = path, RunFolder(path)
        self.settings = self.folder.read_settings()
        self.files = self.settings.pop("files", {})  # digests of the user's files

    def __fspath__(self) -> str:
        """A run can stand wherever its folder can."""
        return str(self.path)

    @property
    def envs(self) -> int:
        """The games that it played at once."""
        return self.settings.get("envs", 1)

    @property
    def manner(self) -> str:
        """How its policy chooses actions in validation and in the test."""
        return "sampled" if self.settings.get("sample") else "greedy"

    @cached_property
    def log(self) -> pd.DataFrame:
        """`metrics.csv`, with a row for each stretch of training."""
        return self.folder.read_log()

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """`episodes.csv`, with a row for each training episode."""
        return self.folder.read_episodes()

    @cached_property
    def trained(self) -> Trained:
        """The steps and seconds of the whole run, and not only of those up to its saved policy."""
        steps, seconds = self.log[["steps", "seconds"]].max().fillna(0)
        return Trained(int(steps), float(seconds), "start_from" in self.settings)

    @property
    def saved_validation(self) -> float | None:
        """The validation score of its saved policy, if it has had a validation."""
        scores = saved_validations(self.log)
        return float(scores.iloc[-1]) if len(scores) else None

    @cached_property
    def final_test(self) -> FinalTest | None:
        """A run has one once it is finished."""
        if self.folder.test.exists():
            document = read_json(self.folder.test, "players", "run")
            *others, own = (
                {name: Estimate(**each) for name, each in player["metrics"].items()}
                for player in document["players"]
            )
            random = others[0] if others else {}
            return FinalTest(own, random, document["seed"], document["episodes"], document["run"])
        if (file := self.path / OLD_RESULT_FILE).exists():
            result = read_json(file, "metrics", "unfailing")
            unfailing = [m.name for m in self.game_metrics or () if m.per and result["unfailing"]]
            means = result["metrics"].items()
            return FinalTest({k: Estimate(mean, None, None, k in unfailing) for k, mean in means})
        return None

    @property
    def scores(self) -> dict[str, Estimate]:
        return self.final_test.scores if self.final_test else {}

    @property
    def about(self) -> Table:
        """What was noted of the run when it had its test."""
        return self.final_test.about if self.final_test else {}

    @property
    def post_mortem(self) -> str:
        """If its test was a failure, that and whatever is known of the cause. Otherwise empty."""
        return self.about.get("post_mortem", "")

    @cached_property
    def status(self) -> str:
        """`finished`, `training` or `stopped`."""
        if self.final_test:
            return "finished"
        if self.folder.in_use:
            return "training"
        spent = self.log.assign(minutes=self.log["seconds"] * (1 + 1e-5) / 60).max()  # as rounded
        done = any(spent[unit] >= self.settings[unit] for unit in self.settings.keys() & BUDGETS)
        return "finished" if done else "stopped"

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:
        """The score comes first. They serve to label and rank numbers, and may not measure any."""
        if described := self.about.get("metrics"):
            goals = [each["goal"] and Goal(*each["goal"]) for each in described]
            return tuple(
                Metric(**{**each, "goal": goal}, measure=total(each["name"]))
                for each, goal in zip(described, goals, strict=True)
            )
        if self.game_metrics:
            return self.game_metrics
        logged = [name for name in self.log.columns[3:4] if name != "validation"]
        score, *others = list(self.scores) or logged or ["score"]
        minimize = bool(self.settings.get("minimize"))
        return Metric(score, total(score), minimize=minimize), *(
            Metric(m, total(m)) for m in others
        )

    @cached_property
    def game_metrics(self) -> tuple[Metric, ...] | None:
        """From its game, where that takes none of the user's code."""
        game = all_games().get(self.settings["game"])
        if game and not game.options.marked("code"):
            with suppress(UserError):
                return game.metrics(validated(game.options, self.settings))
        return None
